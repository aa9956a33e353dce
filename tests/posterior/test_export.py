import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture
def posterior(fit):
    posterior = fit(np.array([0.1, 0.5, 0.9]), shape=(2, 50), run_length=30)
    posterior.sample_stats["diverging"] = posterior["mu"] > 1
    return posterior


def test_every_group_reaches_arviz(posterior):
    data = posterior.to_arviz()
    assert_array_equal(data.posterior["mu"], posterior["mu"])
    assert_array_equal(data.sample_stats["diverging"], posterior["mu"] > 1)
    assert_array_equal(data.observed_data["y"], posterior.observed["y"])
    assert data.log_likelihood["y"].shape == (2, 50, 3)


def test_the_log_likelihood_is_optional_and_needs_the_program(posterior):
    assert not hasattr(posterior.to_arviz(log_likelihood=False), "log_likelihood")
    posterior.origin.is_attached = False
    assert not hasattr(posterior.to_arviz(), "log_likelihood")


def test_without_arviz_the_error_names_the_extra(posterior, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"tunbridge\[arviz\]"):
        posterior.to_arviz()
