"""The timed jobs of rating players."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from trials import Job, Trial

import tunbridge as tb


def duels(n_players: int, n_games: int) -> tuple[list[list[int]], Any]:
    """Pairs with the winner first, and the true skills."""
    rng = np.random.default_rng(0)
    skills = rng.normal(25, 25 / 3, n_players)
    pairs = np.array([rng.choice(n_players, 2, replace=False) for _ in range(n_games)])
    order = np.argsort(-rng.normal(skills[pairs], 25 / 6))
    return np.take_along_axis(pairs, order, 1).tolist(), skills


def _agreement(means: list[float], skills: Any) -> str:
    return f"correlation {np.corrcoef(means, skills)[0, 1]:.4f}"


def _ours(games: list[list[int]], skills: Any) -> Trial:
    def judge(found: Any) -> str:
        return _agreement([found[player].mean for player in range(len(skills))], skills)

    return partial(tb.ep.Ratings().fit, games), judge


def _trueskill(games: list[list[int]], skills: Any) -> Trial:
    import trueskill

    def fit() -> Any:
        found: dict[int, Any] = defaultdict(trueskill.Rating)
        for winner, loser in games:
            found[winner], found[loser] = trueskill.rate_1vs1(found[winner], found[loser])
        return found

    return fit, lambda found: _agreement([found[k].mu for k in range(len(skills))], skills)


def rating_jobs() -> dict[str, Job]:
    contenders = {"tunbridge": _ours, "trueskill": _trueskill}
    return {
        f"Ratings, 20k games of {n:,} players": Job(partial(duels, n, 20_000), contenders)
        for n in (20, 1000)
    }
