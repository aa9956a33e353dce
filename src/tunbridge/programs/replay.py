"""Running a program forwards for many draws at once: known values are kept, and the rest drawn."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import MIXED as xp
from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Distribution, Shape
from tunbridge.programs.bounds import check_indices
from tunbridge.programs.centring import prior_of
from tunbridge.programs.compiling import compile_time
from tunbridge.programs.drawing import draw
from tunbridge.programs.row_wise import RowWise
from tunbridge.programs.scoring import log_density, seen_log_density
from tunbridge.programs.shapes import absent_rows, filled, typed
from tunbridge.programs.staging import Staged
from tunbridge.programs.survey import Survey
from tunbridge.programs.traced import Records, Traced
from tunbridge.programs.tracers import named
from tunbridge.programs.transforms import transform_for
from tunbridge.runtime.errors import FitWarning, InputError, warn

_ROWS_AT_ONCE = 4096


class Known(NamedTuple):
    """Values of a variable by draw. Unless they are complete, NaN marks the cells to be drawn."""

    values: Array
    is_complete: bool = True


class Replay:
    """The records of `_Forward` that `choose` picks, for each of some draws."""

    def __init__(
        self, survey: Survey, known: Mapping[str, Known], choose: Callable[[Records], Any]
    ) -> None:
        self._survey, self._known = survey, known
        random = [site for site in survey.sites.values() if site.role in ("latent", "observed")]
        for site in random:
            is_known = site.name in known and known[site.name].is_complete
            if site.role == "latent" and not is_known and site.is_improper:
                raise InputError(f"{site.name!r} must be drawn from its prior, which is improper.")
        self._steps = {site.name: site.steps for site in random}
        with compile_time():
            row = jax.tree.map(lambda rows: rows[0], self._inputs(1, np.random.default_rng(0)))
            staged = Staged.of(lambda inputs: choose(self._run(inputs)), row).pick(lambda o: o)
            check_indices(survey, staged, row)
            self._row_wise = RowWise(staged, row, most=_ROWS_AT_ONCE)

    def _inputs(self, count: int, rng: np.random.Generator) -> dict[str, dict[str, Array]]:
        inputs = {
            name: {"seed": rng.integers(2**32, size=(count, *steps), dtype=np.uint32)}
            for name, steps in self._steps.items()
        }
        for name, (values, is_complete) in self._known.items():
            inputs[name]["whole" if is_complete else "part"] = values.astype(float, copy=False)
        return inputs

    def _run(self, inputs: Mapping[str, Any]) -> Records:
        return _Forward(self._survey, inputs).through(self._survey.program)

    def runs(self, count: int, rng: np.random.Generator) -> Iterator[Any]:
        return self._row_wise.runs(count, self._inputs(count, rng))

    def __call__(self, count: int, rng: np.random.Generator) -> Any:
        return self._row_wise(count, self._inputs(count, rng))


def known_values(survey: Survey, draws: Mapping[str, Array]) -> dict[str, Known]:
    """Rows of draws of this very program, as `Replay` takes them."""
    known = {}
    for name, site in survey.sites.items():
        if site.role == "latent":
            known[name] = Known(draws[name])
        elif site.is_imputed and site.draw_name in draws:
            cells = np.full((len(draws[site.draw_name]), *site.full_shape), np.nan)
            cells[:, site.gaps] = draws[site.draw_name]
            known[name] = Known(cells, is_complete=False)
    return known


def finished(survey: Survey, draws: dict[str, Array]) -> dict[str, Array]:
    """Draws in the order of the program, with integers for discrete variables."""
    ordered = {}
    for name, site in survey.sites.items():
        if name not in draws:
            continue
        values = draws[name]
        n_failed = np.isnan(values).reshape(len(values), -1).any(axis=1).sum()
        if n_failed and site.role != "derived":
            cause = "its parameters were NaN, too large or outside their domains"
            if n_failed == len(values):
                raise InputError(f"{name!r} cannot be drawn: {cause}.")
            warn(FitWarning(f"{name!r} is NaN in {n_failed:,} draws, where {cause}."))
        ordered[name] = values.astype(int) if site.is_discrete and not n_failed else values
    return ordered


class _Forward(Traced):
    """Records each site's `value`, which for data is a replicate, and its `likelihood`.

    An unknown also has its value as `unknown` and, if continuous, its coordinates as `free`.
    """

    def __init__(self, survey: Survey, inputs: Mapping[str, Any]) -> None:
        super().__init__(inputs, survey.places)
        self._sites = survey.sites

    def _known_or(self, name: str, drawn: Array) -> Array:
        part = self.scope.inputs[name].get("part")
        return drawn if part is None else jnp.where(jnp.isnan(part), drawn, part)

    def _unknown(self, name: str, distribution: Distribution, value: Array) -> dict[str, Array]:
        site, transform = self._sites[name], transform_for(distribution.support)
        if site.free_shape is None or transform is None or not site.is_unknown:
            return {"unknown": value}
        free = transform.inverse(value)
        free = prior_of(distribution, free.ndim).standardised(free) if site.can_recentre else free
        return {"unknown": value, "free": free}

    def sample(self, name: str, distribution: Distribution, batch: Shape) -> Any:
        given = self.scope.inputs[name]
        value = given.get("whole")
        if value is None:
            value = self._known_or(name, draw(distribution, batch, given["seed"]))
        self.record(name, value=value, **self._unknown(name, distribution, value))
        return named(typed(distribution, value), name)

    def observe(self, name: str, distribution: Distribution, value: Array) -> Any:
        site, batch = self._sites[name], value.shape[: value.ndim - len(distribution.event_shape)]
        replicate = draw(distribution, batch, self.scope.inputs[name]["seed"])
        if site.gaps is None:
            self.record(name, value=replicate, likelihood=log_density(distribution, value))
            return named(typed(distribution, value), name)
        whole = filled(distribution, value, self._known_or(name, replicate))
        if site.has_broken_events:
            terms = log_density(distribution, whole)
        else:
            terms = seen_log_density(distribution, value)
        self.record(
            name,
            value=self._known_or(name, replicate),
            likelihood=xp.where(absent_rows(distribution, value), 0.0, terms),
            **self._unknown(name, distribution, whole),
        )
        return named(whole, name)

    def factor(self, name: str, log_weight: Array) -> None:
        self.record(name, likelihood=log_weight)
