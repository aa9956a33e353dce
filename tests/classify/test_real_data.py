"""The default against scikit-learn's best generative classifier, on every real set."""

from pathlib import Path

import numpy as np
import pytest

NAMES = """adult car credit_g hillenbrand kr_vs_kp letter mushroom nursery pendigits penguins
peterson_barney segment sms_spam soybean telco_churn titanic vote"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES.split())
def test_the_default_is_no_worse_than_naive_bayes_lda_and_qda(name, data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import quality

    ours, peers = quality.ours_and_peers(name)
    for peer in peers.values():
        for excess in (ours.wrong - peer.wrong, ours.losses - peer.losses):
            # Three standard errors of the paired difference, or 0.001 where both are perfect.
            assert excess.mean() <= max(3 * excess.std() / np.sqrt(len(excess)), 1e-3)
