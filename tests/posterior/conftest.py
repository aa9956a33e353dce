from dataclasses import dataclass

import arviz
import numpy as np
import pytest
from scipy import stats

from tunbridge.posterior.posterior import Posterior


@pytest.fixture
def az(monkeypatch):
    """ArviZ as a reference for numbers."""
    if not arviz.__version__.startswith("0."):
        pytest.skip("the reference values are those of ArviZ 0.x")
    monkeypatch.setattr(arviz.Numba, "numba_flag", False)  # compiling takes longer than the tests
    return arviz


@dataclass
class KnownNoise:
    """The origin of `y ~ Normal(mu, noise)`."""

    y: np.ndarray
    noise: float
    run_length: int
    name: str
    is_attached: bool = True

    def log_likelihood(self, posterior):
        means = posterior["mu"].reshape(-1, *[1] * self.y.ndim)
        for start in range(0, len(means), self.run_length):
            errors = (self.y - means[start : start + self.run_length]) / self.noise
            yield {self.name: -(errors**2) / 2 - np.log(self.noise * np.sqrt(2 * np.pi))}


@pytest.fixture
def mean_given():
    """The exact posterior of `mu ~ Normal(0, 1)` given `y ~ Normal(mu, noise)`."""

    def mean_given(y, noise=1.0):
        precision = 1 + np.count_nonzero(~np.isnan(y)) / noise**2
        return stats.norm(np.nansum(y) / noise**2 / precision, precision**-0.5)

    return mean_given


@pytest.fixture
def fit(rng, mean_given):
    def fit(y, noise=1.0, method="nuts", shape=(4, 1000), run_length=300, name="y"):
        mu = mean_given(y, noise).rvs(shape, rng)
        origin = KnownNoise(y, noise, run_length, name)
        return Posterior({"mu": mu}, method, observed={name: y}, origin=origin)

    return fit
