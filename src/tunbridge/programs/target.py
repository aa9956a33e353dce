"""A program as a function of one flat vector: all that the gradient methods know of it."""

import functools
from operator import itemgetter
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from tunbridge.dist.arrays import Array
from tunbridge.programs import centring
from tunbridge.programs.bounds import check_indices
from tunbridge.programs.collapsing import collapsed
from tunbridge.programs.compiling import compile_time
from tunbridge.programs.effects import Effects, gaussian_effects
from tunbridge.programs.faults import Untraceable
from tunbridge.programs.integral import Columns, Integral
from tunbridge.programs.joint import Joint
from tunbridge.programs.layout import Layout
from tunbridge.programs.marginal import Marginal
from tunbridge.programs.row_wise import RowWise
from tunbridge.programs.sites import Site
from tunbridge.programs.staging import Staged
from tunbridge.programs.survey import Survey
from tunbridge.programs.traced import fields_of
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

_ROWS_AT_ONCE = 512
_TERMS = ("prior", "jacobian", "likelihood")


class Target:
    """The unknowns of a program on an unconstrained scale.

    Its discrete ones are summed out, or else the given `effects` are integrated out. `density`
    takes a position, a centring (see `centring.py`) and the rows of a minibatch. It gives the log
    `total`, the log `prior`, and the log `jacobian` that both include.
    """

    def __init__(self, survey: Survey, batch_size: int = 0, effects: Effects | None = None) -> None:
        self.survey, self.effects = survey, effects or {}
        unknowns = [s for s in survey.sites.values() if s.is_unknown and s.name not in self.effects]
        for site in unknowns:
            _require_coordinates(site)
        self.continuous = Layout(site for site in unknowns if not site.is_discrete)
        self.discrete = Layout(site for site in unknowns if site.is_discrete)
        self._columns = Columns(survey, self.effects)
        self.recentred = [s.name for s in self.continuous.sites if s.can_recentre]
        self.size, self.n_removed = self.continuous.size, self.discrete.size + self._columns.size
        self.centring = np.zeros((2, self.size))
        self.rows = np.arange(batch_size)
        self._point = np.zeros(self.size), self.centring, self.rows
        self.first_removed: Any = [np.zeros(self._columns.n_groups)] * self._columns.count
        """Some values for what is summed or integrated out: the last input of `joint`."""
        trials = [self.first_removed]
        if self.discrete.size:
            trials = [0 * self.discrete.n_values, self.discrete.n_values - 1]
            self.first_removed = trials[0]
        with compile_time():
            self.joint = Staged.of(self._run, *self._point, self.first_removed)
            for removed in trials:
                check_indices(survey, self.joint.pick(_results), *self._point, removed)
            self._removal = self._remover()
            if self._removal:
                self.density = Staged.of(self._removal.density, *self._point).pick(lambda o: o)
            else:
                self.density = collapsed(self.joint.pick(itemgetter("density")))

    @classmethod
    def of(cls, survey: Survey, integrate: bool) -> Self:
        """With whatever Gaussian effects are found integrated out, if that is wanted."""
        return cls(survey, effects=gaussian_effects(survey) if integrate else {})

    def _remover(self) -> Marginal | Integral | None:
        if self.discrete.size:
            return Marginal(self.joint.pick(itemgetter("terms")), self.discrete)
        if self.effects:
            return Integral(collapsed(self.joint.pick(itemgetter("density"))), self._columns)
        return None

    def _run(self, position: Array, centre: Array, rows: Array, removed: Any) -> dict[str, Any]:
        inputs = {name: {"free": free} for name, free in self.continuous.split(position).items()}
        inputs |= {name: {"choice": c} for name, c in self.discrete.split(removed).items()}
        inputs |= {name: {"standard": z} for name, z in self._columns.arrays(removed).items()}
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

    @functools.cached_property
    def _describe(self) -> RowWise:
        """From a position, and a random number for each removed unknown, to the variables."""
        wanted = self.joint.pick(itemgetter("draws", "conditional"))

        def describe(row: tuple[Array, Array], centre: Array) -> Any:
            point = row[0], centre, self.rows
            return wanted.bound(*point, self._removal.draw(row[1], *point) if self._removal else [])

        row = np.zeros(self.size), np.zeros(self.n_removed)
        with compile_time():
            return RowWise(
                Staged.of(describe, row, self.centring).pick(lambda outputs: outputs),
                row,
                self.centring,
                most=_ROWS_AT_ONCE,
                least=16 if self.recentred else 1,
            )

    def prepare(self) -> None:
        """Compile what `draws` needs."""
        self._describe  # noqa: B018

    def draws(self, positions: Floats, noise: Floats) -> dict[str, Array]:
        """The variables at each row of positions, in the order of the program.

        `noise` has a standard normal number for each removed unknown.
        """
        rows = positions, ndtr(noise) if self.discrete.size else noise
        found = self._describe(len(positions), rows, self.centring, pick=0)
        names = (site.draw_name for site in self.survey.sites.values())
        return {name: found[name] for name in dict.fromkeys(names) if name in found}

    def recentre(self, positions: Floats, gradients: Floats) -> Floats:
        """Learn a centring from these draws, and return them in the new coordinates."""
        if not self.recentred:
            return positions
        rows = positions, np.zeros((len(positions), self.n_removed))
        old, new, moved = self.centring, np.zeros_like(self.centring), positions.copy()
        for number, (_, found) in enumerate(self._describe.runs(len(positions), rows, old)):
            taken = slice(number * self._describe.size, (number + 1) * self._describe.size)
            for name, (prior, standard) in found.items():
                cells, shape = self.continuous.span(name), standard.shape[1:]
                if number == 0:
                    sample = positions[taken, cells], gradients[taken, cells]
                    new[:, cells] = centring.learned(prior, standard, *sample, old[0, cells])
                free = prior.coordinates(standard, *new[:, cells].reshape(2, *shape))
                moved[taken, cells] = free.reshape(len(free), -1)
        self.centring = new
        return moved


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
