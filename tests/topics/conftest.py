import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import tunbridge as tb


@pytest.fixture(scope="session")
def planted():
    """Counts drawn by NumPy alone, and the topics behind them."""

    def draw(n_topics=8, n_documents=600, length=80, alpha=0.1, seed=0):
        rng = np.random.default_rng(seed)
        topics = rng.dirichlet(np.full(60 * n_topics, 0.03), n_topics)
        shares = rng.dirichlet(np.broadcast_to(alpha, n_topics), n_documents)
        return rng.multinomial(length, shares @ topics), topics

    return draw


@pytest.fixture(scope="session")
def matched():
    """For each true topic, the found one paired with it, and their Bhattacharyya affinity."""

    def match(truth, found):
        affinity = np.sqrt(truth) @ np.sqrt(found).T
        rows, columns = linear_sum_assignment(-affinity)
        return columns, affinity[rows, columns]

    return match


@pytest.fixture(scope="session")
def texts():
    rng = np.random.default_rng(0)
    themes = [
        "rain snow wind cloud storm frost sun fog",
        "goal match team coach league player score cup",
        "bank loan rate debt bond price trade fund",
    ]
    drawn = (rng.choice(themes[row % 3].split(), 12) for row in range(150))
    return [f"The {' '.join(words)}, and it's 2024." for words in drawn]


@pytest.fixture(scope="session")
def reuters(data):
    return tb.read_documents(data / "text" / "reuters.ldac.gz")
