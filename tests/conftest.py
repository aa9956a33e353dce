import gc
import os
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

gc.set_threshold(50_000)  # tracing and compiling make many objects, and few cycles


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    folder = Path(os.environ.get("TUNBRIDGE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "classification").is_dir():
        reason = f"no real data at {folder}: set TUNBRIDGE_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder.resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def blobs(rng):
    """Three classes in five correlated columns."""
    y = rng.integers(3, size=300)
    mixing = np.eye(5) + 0.4 * rng.normal(size=(3, 5, 5))
    X = 2 * rng.normal(size=(3, 5))[y] + np.einsum(
        "nij,nj->ni", mixing[y], rng.normal(size=(300, 5))
    )
    return X, y


@pytest.fixture
def mixed(rng):
    """A frame with every inferred kind of column, and some missing cells."""
    y = rng.integers(2, size=240)
    words = np.array([["good", "fine", "happy", "the"], ["bad", "poor", "fine", "the"]])
    frame = pd.DataFrame(
        {
            "height": rng.normal(170 + 8 * y, 7),
            "income": rng.lognormal(10 + y / 2, 0.6),
            "visits": rng.poisson(2 + 2 * y),
            "member": rng.random(240) < 0.3 + 0.4 * y,
            "colour": np.array(["red", "green", "blue", "grey"])[rng.integers(3, size=240) + y],
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=240) + 300 * y, "D"),
            "note": [" ".join(rng.choice(words[k], 6)) for k in y],
        }
    )
    for column in ("height", "colour", "joined", "note"):
        frame[column] = frame[column].mask(rng.random(240) < 0.05)
    return frame, np.array(["no", "yes"])[y]


@pytest.fixture(scope="session")
def example():
    """The program in a file of examples/, by name."""
    folder = Path(__file__).parents[1] / "examples"
    return lambda name: runpy.run_path(str(folder / f"{name}.py"))["model"]


@pytest.fixture(scope="session")
def schools(example):
    """The eight-schools program and its arguments."""
    sigma, y = [15.0, 10, 16, 11, 9, 11, 10, 18], [28.0, 8, -3, 7, -1, 1, 18, 12]
    return example("eight_schools"), (np.array(sigma), np.array(y))


@pytest.fixture(scope="session")
def assert_moments():
    """Hold draws to a mean and sd, within 4.5 Monte Carlo errors (a false alarm in 150,000)."""
    from tunbridge.posterior.convergence import mcse_mean, mcse_sd

    def check(draws, mean, sd=None, slack=1.0):
        draws = np.asarray(draws, float)
        assert (abs(draws.mean((0, 1)) - mean) <= 4.5 * slack * mcse_mean(draws) + 1e-9).all()
        assert sd is None or (abs(draws.std((0, 1)) - sd) <= 4.5 * slack * mcse_sd(draws)).all()

    return check
