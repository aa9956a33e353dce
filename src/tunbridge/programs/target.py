"""A program as a function of one flat vector: all that the gradient methods know of it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.programs import centring
from tunbridge.programs.bounds import check_indices
from tunbridge.programs.collapsing import collapsed
from tunbridge.programs.compiling import RowWise, compile_time
from tunbridge.programs.dependence import Entangled, scopes, widened
from tunbridge.programs.elimination import Elimination
from tunbridge.programs.faults import Untraceable
from tunbridge.programs.joint import Joint
from tunbridge.programs.layout import Layout
from tunbridge.programs.sites import Site
from tunbridge.programs.staging import Staged
from tunbridge.programs.survey import Survey
from tunbridge.programs.traced import fields_of
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats

_MOST_ENUMERATED_CELLS = 2**26
_ROWS_AT_ONCE = 256
_TERMS = ("prior", "jacobian", "likelihood")


class Target:
    """The unknowns of a program on an unconstrained scale, with its discrete ones summed out.

    `density` takes a position, a centring (see `centring.py`) and the rows of a minibatch. It gives
    the log `total`, the log `prior`, and the log `jacobian` that both include.
    """

    def __init__(self, survey: Survey, batch_size: int = 0) -> None:
        self.survey = survey
        unknowns = [site for site in survey.sites.values() if site.is_unknown]
        for site in unknowns:
            _require_coordinates(site)
        self.continuous = Layout(site for site in unknowns if not site.is_discrete)
        self.discrete = Layout(site for site in unknowns if site.is_discrete)
        self.recentred = [s.name for s in self.continuous.sites if s.can_recentre]
        self.size = self.continuous.size
        self.centring = np.zeros((2, self.size))
        self.rows = np.arange(batch_size)
        self._point = np.zeros(self.size), self.centring, self.rows
        self._n_values = self.discrete.repeat(s.n_values for s in self.discrete.sites).astype(int)
        with compile_time():
            self._staged = Staged.of(self._run, *self._point, 0 * self._n_values)
            for choices in (self._n_values - 1, 0 * self._n_values)[: 1 + bool(self.discrete.size)]:
                check_indices(survey, self._staged.pick(_results), *self._point, choices)
            self.density = self._summed_out() if self.discrete.size else self._plain()

    def _run(self, position: Array, centre: Array, rows: Array, choices: Array) -> dict[str, Any]:
        inputs = {name: {"free": free} for name, free in self.continuous.split(position).items()}
        inputs |= {name: {"choice": c} for name, c in self.discrete.split(choices).items()}
        if self.recentred:
            precisions, anchors = map(self.continuous.split, centre)
            for name in self.recentred:
                inputs[name]["centring"] = precisions[name], anchors[name]
        run = Joint(self.survey, inputs, rows, collapse=not self.discrete.size)
        records, sites = run.through(self.survey.program), self.survey.sites
        sums = {kind: sum(map(jnp.sum, fields_of(records, kind).values()), 0.0) for kind in _TERMS}
        prior = sums["prior"] + sums["jacobian"]
        return {
            "density": {
                "total": prior + sums["likelihood"],
                "prior": prior,
                "jacobian": sums["jacobian"],
            },
            "draws": {
                sites[name].draw_name: sites[name].unknown_cells(value)
                for name, value in fields_of(records, "value").items()
            },
            "conditional": fields_of(records, "conditional"),
            "terms": {kind: fields_of(records, kind) for kind in _TERMS},
            "parameters": fields_of(records, "parameters"),
        }

    def _part(self, choose: Callable[[Any], Any]) -> Callable[..., Any]:
        part = self._staged.pick(choose)
        return functools.partial(part, part.numbers)

    def _plain(self) -> Staged:
        density = collapsed(self._staged.pick(lambda outputs: outputs["density"]))
        return density.without_last_input()

    def _summed_out(self) -> Staged:
        terms = self._staged.pick(lambda outputs: outputs["terms"])
        try:
            found = jax.tree.leaves(scopes(terms, terms.inputs[-1]))
            width = max(scope.shape[-1] for scope in found)
            rows = [widened(scope, width).reshape(-1, width) for scope in found]
            most_runs = _MOST_ENUMERATED_CELLS // terms.cells
            self._elimination = Elimination(np.concatenate(rows), self._n_values, most_runs)
        except Entangled:
            names = quoted(site.draw_name for site in self.discrete.sites)
            raise Untraceable(
                f"Too many values of {names} act together to be summed out. "
                'Use method="mh", or tb.dist.Mixture or tb.dist.HiddenMarkov in their place.'
            ) from None

        def density(*point: Array) -> dict[str, Array]:
            by_kind = self._enumerated(*point)
            before_data = by_kind | {
                "likelihood": jax.tree.map(jnp.zeros_like, by_kind["likelihood"])
            }
            return {
                "total": self._elimination.log_total(_by_run(by_kind)),
                "prior": self._elimination.log_total(_by_run(before_data)),
                "jacobian": sum((t[0].sum() for t in by_kind["jacobian"].values()), 0.0),
            }

        return Staged.of(density, *self._point)

    def _enumerated(self, *point: Array) -> dict[str, Any]:
        terms = self._part(lambda outputs: outputs["terms"])
        return jax.vmap(lambda choices: terms(*point, choices))(self._elimination.choices)

    @functools.cached_property
    def _describe(self) -> RowWise:
        """From a position, and a uniform number for each discrete unknown, to the variables."""
        wanted = self._part(lambda outputs: (outputs["draws"], outputs["conditional"]))

        def describe(row: tuple[Array, Array], centre: Array) -> Any:
            point, choices = (row[0], centre, self.rows), self._n_values
            if self.discrete.size:
                choices = self._elimination.draw(_by_run(self._enumerated(*point)), row[1])
            return wanted(*point, choices)

        row = np.zeros(self.size), np.zeros(self.discrete.size)
        with compile_time():
            return RowWise(
                Staged.of(describe, row, self.centring),
                row,
                self.centring,
                most=_ROWS_AT_ONCE,
                least=16 if self.recentred else 1,
            )

    def prepare(self) -> None:
        """Compile what `draws` needs."""
        self._describe  # noqa: B018

    def draws(self, positions: Floats, uniforms: Floats) -> dict[str, Array]:
        """The variables at each row of positions, in the order of the program."""
        found = self._describe(len(positions), (positions, uniforms), self.centring, pick=0)
        names = (site.draw_name for site in self.survey.sites.values())
        return {name: found[name] for name in dict.fromkeys(names) if name in found}

    def recentre(self, positions: Floats, gradients: Floats) -> Floats:
        """Learn a centring from these draws, and return them in the new coordinates."""
        if not self.recentred:
            return positions
        rows = positions, np.zeros((len(positions), self.discrete.size))
        old, new, moved = self.centring, np.zeros_like(self.centring), positions.copy()
        for number, (_, found) in enumerate(self._describe.runs(len(positions), rows, old)):
            taken = slice(number * self._describe.size, (number + 1) * self._describe.size)
            for name, (prior, standard) in found.items():
                cells, shape = self.continuous.span(name), standard.shape[1:]
                if number == 0:
                    slopes = gradients[taken, cells]
                    if isinstance(prior, centring.Cells):
                        slopes = centring.steadied(positions[taken, cells], slopes)
                    slopes = slopes.reshape(standard.shape)
                    learned = centring.learned(
                        prior, standard, slopes, old[0, cells].reshape(shape)
                    )
                    new[:, cells] = learned.reshape(2, -1)
                free = prior.coordinates(standard, *new[:, cells].reshape(2, *shape))
                moved[taken, cells] = free.reshape(len(free), -1)
        self.centring = new
        return moved

    def failure_at(self, position: Floats) -> InputError:
        """Why the density or its gradient is not finite here."""
        terms = self._part(lambda outputs: (outputs["terms"], outputs["parameters"]))
        total = self.density.pick(lambda outputs: outputs["total"])
        with jax.enable_x64():
            point = position, self.centring, self.rows
            by_kind, parameters = jax.jit(terms)(*point, 0 * self._n_values)
            value, slope = jax.jit(jax.value_and_grad(functools.partial(total, total.numbers)))(
                *point
            )
        start = "No starting point has a finite density"
        for name, site in self.survey.sites.items():
            if broken := [rule for rule, holds in parameters.get(name, {}).items() if not holds]:
                return InputError(
                    f"{start}: in the distribution of {name!r}, {broken[0]}. Is a prior too wide, "
                    "or a predictor missing?"
                )
            own = np.asarray([np.sum(np.asarray(t[name])) for t in by_kind.values() if name in t])
            if not np.isfinite(own).all() and not np.isfinite(np.asarray(value)):
                cause = " Its data may lie outside its support." * (site.role == "observed")
                return InputError(f"{start}: that of {name!r} is {own.min()}.{cause} Try init=.")
        name = self.continuous.owner(int(np.argmin(np.isfinite(np.asarray(slope))))).draw_name
        return InputError(
            f"No starting point has a finite gradient: that in {name!r} is not. Look for a root or "
            "a log of 0, or a NaN in the unused side of np.where."
        )


def _require_coordinates(site: Site) -> None:
    if site.role == "observed" and site.event_ndim and site.free_shape != site.shape:
        raise InputError(f"The missing cells of {site.name!r} cannot be imputed. Drop those rows.")
    if (site.n_values if site.is_discrete else site.free_shape) is None:
        raise Untraceable(
            f"{site.draw_name!r} is neither continuous nor confined to a fixed, finite set, so it "
            'has no gradient and cannot be summed out. Use method="mh", "smc" or "importance".'
        )


def _results(outputs: dict[str, Any]) -> Any:
    return outputs["density"]["total"], outputs["draws"]


def _by_run(terms: Any) -> Array:
    return jnp.concatenate([t.reshape(len(t), -1) for t in jax.tree.leaves(terms)], axis=1)
