"""`Ratings`: the TrueSkill model of Herbrich, Minka and Graepel."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator, clone

from tunbridge.ep.propagation import Sites, Weights, propagate
from tunbridge.ep.tilts import within
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import finite, non_negative, positive
from tunbridge.runtime.threads import single_threaded_blas

_SQUADS = list, tuple, set, np.ndarray, pd.Series, pd.Index


class Rating(NamedTuple):
    mean: float
    sd: float


class _Game(NamedTuple):
    """The gaps between neighbouring teams' performances are `steps` times the players'."""

    players: list[Hashable]
    means: Floats
    variances: Floats
    steps: Floats


class Ratings(BaseEstimator):
    """The skills of players, learned one game at a time. A team performs as the sum of its players.

    A team is a player's name, or a list of names. `ratings[name]` is a mean and an sd.

    Parameters
    ----------
    mean, sd
        The skill of a new player.
    performance_sd
        How far a performance strays from the skill.
    drift_sd
        How far a skill strays before each of its player's games.
    draw_probability
        Between teams that are known to be equal.
    """

    skills_: dict[Hashable, tuple[float, float]]
    log_evidence_: float

    def __init__(
        self,
        mean: float = 25.0,
        sd: float = 25 / 3,
        performance_sd: float = 25 / 6,
        drift_sd: float = 25 / 300,
        draw_probability: float = 0.1,
    ) -> None:
        self.mean = mean
        self.sd = sd
        self.performance_sd = performance_sd
        self.drift_sd = drift_sd
        self.draw_probability = draw_probability

    def __getitem__(self, player: Hashable) -> Rating:
        new = finite("mean", self.mean), positive("sd", self.sd)
        return Rating(*getattr(self, "skills_", {}).get(player, new))

    __iter__ = None  # or Python would ask for players 0, 1, 2 and so on for ever

    def _game(self, teams: Sequence[Any], drifts: bool) -> _Game:
        sides = [list(team) if isinstance(team, _SQUADS) else [team] for team in teams]
        players = [player for side in sides for player in side]
        if len(sides) < 2 or not all(sides):
            raise InputError("A game needs a list of two teams or more, each with a player.")
        if len(set(players)) < len(players) or pd.isna(pd.Series(players, dtype=object)).any():
            raise InputError(
                f"Each player needs a name, and can play once; got {quoted(players, 12)}."
            )
        members = np.eye(len(sides)).repeat(list(map(len, sides)), axis=1)
        means, sds = np.array([self[player] for player in players]).T
        drift = non_negative("drift_sd", self.drift_sd) * drifts
        return _Game(players, means, sds**2 + drift**2, members[:-1] - members[1:])

    def _margins(self, game: _Game) -> Floats:
        if not non_negative("draw_probability", self.draw_probability) < 1:
            raise InputError(f"draw_probability must be below 1; got {self.draw_probability!r}.")
        spread = positive("performance_sd", self.performance_sd) * np.sqrt((game.steps**2).sum(1))
        return ndtri((1 + self.draw_probability) / 2) * spread

    def update(self, teams: Sequence[Any], ranks: Sequence[float] | None = None) -> Self:
        """Learn from a game. Teams come best first, or by `ranks`, where equal ones draw."""
        teams = _in_order(teams)
        places = np.arange(len(teams)) if ranks is None else np.asarray(ranks)
        if (
            places.shape != (len(teams),)
            or places.dtype.kind not in "fiu"
            or np.isnan(places).any()
        ):
            raise InputError(f"ranks must be one number for each of the {len(teams)} teams.")
        order = np.argsort(places, kind="stable")
        game = self._game([teams[k] for k in order], drifts=True)
        margins, drawn = self._margins(game), np.diff(places[order]) == 0
        if drawn.any() and not self.draw_probability:
            raise InputError("This game has a draw, but draw_probability is 0.")
        low, high = np.where(drawn, -margins, margins), np.where(drawn, margins, np.inf)

        spreads = np.sqrt(game.variances + self.performance_sd**2)
        model = Weights(game.steps * spreads, game.steps @ game.means)
        damping = 0.0 if len(margins) < 3 else 0.3
        sites = propagate(
            model.marginals,
            lambda m, v: within(m, v, low, high),
            Sites.flat(len(low)),
            damping,
            200,
            1e-7,
        )
        _, moves, root = model.posterior(sites.precisions, sites.shifts)
        gains = game.variances / spreads  # a skill follows its whitened performance
        sds = np.sqrt(game.variances - gains**2 * (1 - (root**2).sum(axis=0)))
        found = zip((game.means + gains * moves).tolist(), sds.tolist(), strict=True)
        self.__dict__.setdefault("skills_", {}).update(zip(game.players, found, strict=True))
        self.log_evidence_ = getattr(self, "log_evidence_", 0.0) + sites.log_evidence
        return self

    def fit(self, games: Iterable[Sequence[Any]], ranks: Iterable[Any] | None = None) -> Self:
        """Start afresh, and learn from games in the order played: a list, or a frame's rows."""
        fresh = clone(self)
        listed, places = _listed(games), None if ranks is None else _listed(ranks)
        if places is not None and len(places) != len(listed):
            raise InputError(f"There are {len(listed)} games, but ranks for {len(places)}.")
        with single_threaded_blas():
            for number, teams in enumerate(listed):
                try:
                    fresh.update(teams, None if places is None else places[number])
                except InputError as error:
                    raise InputError(f"Game {number}: {error}") from None
        self.skills_ = getattr(fresh, "skills_", {})
        self.log_evidence_ = getattr(fresh, "log_evidence_", 0.0)
        return self

    def _gaps(self, game: _Game) -> tuple[Floats, Floats]:
        variances = game.variances + self.performance_sd**2
        return game.steps @ game.means, (game.steps * variances) @ game.steps.T

    def predict_proba(self, first: Any, second: Any) -> Floats:
        """The probabilities that the first team wins, draws and loses."""
        game = self._game([first, second], drifts=True)
        (mean, covariance), margin = self._gaps(game), self._margins(game)
        win, loss = ndtr((np.array([mean[0], -mean[0]]) - margin) / np.sqrt(covariance[0, 0]))
        return np.array([win, max(1 - win - loss, 0.0), loss])

    def quality(self, teams: Sequence[Any]) -> float:
        """How even a game would be: its chance of an exact tie, over that among known equals."""
        game = self._game(teams, drifts=False)
        mean, covariance = self._gaps(game)
        ideal = self.performance_sd**2 * game.steps @ game.steps.T
        volume = np.linalg.slogdet(ideal).logabsdet - np.linalg.slogdet(covariance).logabsdet
        return float(np.exp((volume - mean @ np.linalg.solve(covariance, mean)) / 2))

    def leaderboard(self) -> pd.DataFrame:
        """Players by `mean` less three `sd`: a skill that each almost surely has."""
        skills = getattr(self, "skills_", {})
        table = pd.DataFrame(list(skills.values()), list(skills), ["mean", "sd"], float)
        table["at_least"] = table["mean"] - 3 * table["sd"]
        return table.sort_values("at_least", ascending=False, kind="stable")


def _in_order(teams: Any) -> list[Any]:
    if isinstance(teams, str | set | frozenset | Mapping) or not isinstance(teams, Iterable):
        raise InputError(f"The teams of a game come in a list, which has an order; got {teams!r}.")
    return list(teams)


def _listed(rows: Any) -> list[Any]:
    return rows.to_numpy().tolist() if hasattr(rows, "columns") else list(rows)
