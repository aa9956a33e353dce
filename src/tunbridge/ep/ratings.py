"""`Ratings`: the TrueSkill model of Herbrich, Minka and Graepel."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator, clone

from tunbridge.ep.propagation import Sites, Weights, propagate
from tunbridge.ep.tilts import within
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import finite, non_negative, positive
from tunbridge.runtime.threads import single_threaded_blas


class Rating(NamedTuple):
    mean: float
    sd: float


class _Game(NamedTuple):
    """Teams' players and sizes, best first, and whether each team drew with the next."""

    players: list[Hashable]
    sizes: list[int]
    drawn: list[bool]

    @property
    def steps(self) -> Floats:
        """The gaps between neighbouring teams' performances are this times the players'."""
        members = np.eye(len(self.sizes)).repeat(self.sizes, axis=1)
        return members[:-1] - members[1:]


class Ratings(BaseEstimator):
    """The skills of players, learned game by game. A team performs as the sum of its players.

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
        return Rating(*getattr(self, "skills_", {}).get(player, self._newcomer))

    @property
    def _newcomer(self) -> tuple[float, float]:
        return finite("mean", self.mean), positive("sd", self.sd)

    __iter__ = None  # or Python would ask for players 0, 1, 2 and so on for ever

    def _beliefs(self, players: Sequence[Hashable], drifts: bool = True) -> tuple[Floats, Floats]:
        """Means and variances."""
        new, skills = self._newcomer, getattr(self, "skills_", {})
        means, sds = np.array([skills.get(player, new) for player in players]).T
        return means, sds**2 + np.square(non_negative("drift_sd", self.drift_sd)) * drifts

    def _gap_limits(self, sizes: Any, drawn: Any) -> tuple[Floats, Floats]:
        """Where a gap lies after a draw or a win, between teams with `sizes` players in all."""
        if not non_negative("draw_probability", self.draw_probability) < 1:
            raise InputError(f"draw_probability must be below 1; got {self.draw_probability!r}.")
        spread = positive("performance_sd", self.performance_sd) * np.sqrt(sizes)
        margins = ndtri((1 + self.draw_probability) / 2) * spread
        return np.where(drawn, -margins, margins), np.where(drawn, margins, np.inf)

    def _played(self, teams: Sequence[Any], ranks: Sequence[float] | None) -> _Game:
        game = _game(teams, ranks)
        if any(game.drawn) and not self.draw_probability:
            raise InputError("This game has a draw, but draw_probability is 0.")
        return game

    def _record(
        self, players: list[Hashable], means: Floats, variances: Floats, log_mass: float
    ) -> None:
        if not np.isfinite(means + variances).all():
            raise InputError(f"The skills overflow. Use less extreme settings than {self!r}.")
        found = zip(means.tolist(), np.sqrt(variances).tolist(), strict=True)
        self.__dict__.setdefault("skills_", {}).update(zip(players, found, strict=True))
        self.log_evidence_ = getattr(self, "log_evidence_", 0.0) + log_mass

    def _learn_duels(self, games: list[_Game]) -> None:
        """Games of two teams that share no player. Each has one factor, so needs one step."""
        players = [player for game in games for player in game.players]
        teams = np.arange(2 * len(games)).repeat([size for game in games for size in game.sizes])
        (means, variances), owners, signs = self._beliefs(players), teams // 2, 1 - 2 * (teams % 2)
        limits = self._gap_limits(np.bincount(owners), [game.drawn[0] for game in games])
        gaps: Any = np.bincount(owners, signs * means)
        doubts: Any = np.bincount(owners, variances + np.square(self.performance_sd))
        after, gains = within(gaps, doubts, *limits), variances / doubts[owners]
        means = means + signs * gains * (after.means - gaps)[owners]
        variances = variances - gains**2 * (doubts - after.variances)[owners]
        self._record(players, means, variances, float(after.log_mass.sum()))

    def _learn_race(self, game: _Game) -> None:
        """A game of three teams or more."""
        (means, variances), steps = self._beliefs(game.players), game.steps
        low, high = self._gap_limits((steps**2).sum(axis=1), game.drawn)
        spreads = np.sqrt(variances + np.square(self.performance_sd))
        model, tilt = Weights(steps * spreads, steps @ means), partial(within, low=low, high=high)
        damping = 0.0 if len(steps) < 3 else 0.3
        sites = propagate(model.marginals, tilt, Sites.flat(len(steps)), damping, 200, 1e-7)
        _, moves, root = model.posterior(sites.precisions, sites.shifts)
        gains = variances / spreads  # a skill follows its whitened performance
        variances = variances - gains**2 * (1 - (root**2).sum(axis=0))
        self._record(game.players, means + gains * moves, variances, sites.log_evidence)

    @np.errstate(all="ignore")  # `_record` refuses what overflows
    def _learn(self, games: list[_Game]) -> None:
        for wave in _waves(games):
            if duels := [game for game in wave if len(game.sizes) == 2]:
                self._learn_duels(duels)
            for game in wave:
                if len(game.sizes) > 2:
                    self._learn_race(game)

    def update(self, teams: Sequence[Any], ranks: Sequence[float] | None = None) -> Self:
        """Learn from a game. Teams come best first, or by `ranks`, where equal ones draw."""
        self._learn([self._played(teams, ranks)])
        return self

    def fit(self, games: Iterable[Sequence[Any]], ranks: Iterable[Any] | None = None) -> Self:
        """Start afresh, and learn from games in the order played: a list, or a frame's rows."""
        fresh, played = clone(self), []
        listed = _listed("games", games)
        places = None if ranks is None else _listed("ranks", ranks)
        if places is not None and len(places) != len(listed):
            raise InputError(f"There are {len(listed)} games, but ranks for {len(places)}.")
        for number, teams in enumerate(listed):
            try:
                played.append(self._played(teams, None if places is None else places[number]))
            except InputError as error:
                raise InputError(f"Game {number}: {error}") from None
        with single_threaded_blas():
            fresh._learn(played)
        self.skills_ = getattr(fresh, "skills_", {})
        self.log_evidence_ = getattr(fresh, "log_evidence_", 0.0)
        return self

    def _gaps(self, game: _Game, drifts: bool) -> tuple[Floats, Floats]:
        (means, variances), steps = self._beliefs(game.players, drifts), game.steps
        variances = variances + positive("performance_sd", self.performance_sd) ** 2
        return steps @ means, (steps * variances) @ steps.T

    def predict_proba(self, first: Any, second: Any) -> Floats:
        """The probabilities that the first team wins, draws and loses."""
        game = _game([first, second])
        mean, covariance = self._gaps(game, drifts=True)
        margin, _ = self._gap_limits(len(game.players), False)
        win, loss = ndtr((np.array([mean[0], -mean[0]]) - margin) / np.sqrt(covariance[0, 0]))
        return np.array([win, max(1 - win - loss, 0.0), loss])

    def quality(self, teams: Sequence[Any]) -> float:
        """How even a game would be: its chance of an exact tie, over that among known equals."""
        game = _game(teams)
        mean, covariance = self._gaps(game, drifts=False)
        ideal = self.performance_sd**2 * game.steps @ game.steps.T
        volume = np.linalg.slogdet(ideal).logabsdet - np.linalg.slogdet(covariance).logabsdet
        return float(np.exp((volume - mean @ np.linalg.solve(covariance, mean)) / 2))

    def leaderboard(self) -> pd.DataFrame:
        """Players by `mean` less three `sd`: a skill that each almost surely has."""
        skills = getattr(self, "skills_", {})
        table = pd.DataFrame(list(skills.values()), list(skills), ["mean", "sd"], float)
        table["at_least"] = table["mean"] - 3 * table["sd"]
        return table.sort_values("at_least", ascending=False, kind="stable")


def _game(teams: Any, ranks: Sequence[float] | None = None) -> _Game:
    if isinstance(teams, str | set | frozenset | Mapping) or not isinstance(teams, Iterable):
        raise InputError(f"The teams of a game come in a list, which has an order; got {teams!r}.")
    sides = [
        list(team) if is_list_like(team) and not isinstance(team, dict) else [team]
        for team in teams
    ]
    if len(sides) < 2 or not all(sides):
        raise InputError("A game needs a list of two teams or more, each with a player.")
    drawn = [False] * (len(sides) - 1)
    if ranks is not None:
        try:
            places = np.asarray(ranks)
        except ValueError:  # ragged
            places = np.empty(0)
        if (
            places.shape != (len(sides),)
            or places.dtype.kind not in "fiu"
            or np.isnan(places).any()
        ):
            raise InputError(f"ranks must be one number for each of the {len(sides)} teams.")
        ranked = sorted(zip(places.tolist(), sides, strict=True), key=itemgetter(0))
        sides, drawn = [side for _, side in ranked], [a[0] == b[0] for a, b in pairwise(ranked)]
    players = [player for side in sides for player in side]
    if not all(map(is_hashable, players)):
        raise InputError(f"A team is a name, or a list of names; got {quoted(players, 12)}.")
    if len(set(players)) < len(players) or any(map(pd.isna, players)):
        raise InputError(f"Each player needs a name, and can play once; got {quoted(players, 12)}.")
    return _Game(players, list(map(len, sides)), drawn)


def _waves(games: list[_Game]) -> Iterable[list[_Game]]:
    """Groups of games that share no player, in which each player's games keep their order."""
    waves: dict[int, list[_Game]] = {}
    next_free: dict[Hashable, int] = {}
    for game in games:
        wave = max([next_free.get(player, 0) for player in game.players])
        waves.setdefault(wave, []).append(game)
        next_free.update(dict.fromkeys(game.players, wave + 1))
    return waves.values()


def _listed(name: str, rows: Any) -> list[Any]:
    if not is_list_like(rows):
        raise InputError(f"{name} must be a list or a frame; got {rows!r:.60}.")
    return rows.to_numpy().tolist() if hasattr(rows, "columns") else list(rows)
