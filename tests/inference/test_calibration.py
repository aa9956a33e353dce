"""Simulation-based calibration: the rank of the truth among the draws is uniform."""

import numpy as np
import pytest
from scipy import stats

import tunbridge as tb
from tunbridge import dist

N_FITS, N_RANKS = 100, 9


def hierarchy(y=None):
    scale = tb.sample("scale", dist.HalfNormal(2))
    effect = tb.sample("effect", dist.Normal(tb.sample("mean", dist.Normal()), scale), shape=4)
    tb.observe("y", dist.Poisson(np.exp(np.tanh(effect / 3) * 3)), y)


def mixture(y=None):
    share, gap = tb.sample("share", dist.Beta(2, 2)), tb.sample("gap", dist.Gamma(6, 2))
    tb.observe("y", dist.Normal(gap * tb.sample("z", dist.Bernoulli(share), shape=8)), y)


def random_walk(y=None):
    drift = tb.sample("drift", dist.LogNormal(-0.5, 0.5))
    _, level = tb.scan(lambda x, _: (tb.sample("level", dist.Normal(x, drift)),) * 2, 0.0, length=6)
    tb.observe("y", dist.StudentT(5, level, 0.5), y)


@pytest.mark.filterwarnings("ignore::tunbridge.FitWarning")  # the chains are short
@pytest.mark.parametrize("program", [hierarchy, mixture, random_walk])
def test_ranks_are_uniform(program):
    truth = tb.simulate(program, draws=N_FITS, random_state=0)
    names = [name for name in truth if name not in ("y", "z")]
    ranks = []
    for fit in range(N_FITS):
        post = tb.infer(
            program, (truth["y"][fit],), chains=1, draws=10 * N_RANKS, warmup=100, random_state=fit
        )
        ranks.append(
            np.hstack([(post[name][0, ::10] < truth[name][fit]).sum(axis=0) for name in names])
        )
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=N_RANKS + 1)).pvalue > 2e-4
