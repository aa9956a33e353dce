"""A first pass through a program, which finds its variables and checks its data."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jax.extend import core

from tunbridge.dist.arrays import Array, is_jax
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.multivariate_normal import MultivariateNormal
from tunbridge.dist.normal import LogNormal, Normal
from tunbridge.programs.centring import can_recentre
from tunbridge.programs.compiling import compile_time
from tunbridge.programs.program import Program
from tunbridge.programs.row_wise import RowWise
from tunbridge.programs.shapes import filled, is_fixed, require_inside, typed
from tunbridge.programs.sites import Site, missing_name
from tunbridge.programs.staging import Staged
from tunbridge.programs.traced import Traced, duplicate, fields_of
from tunbridge.programs.tracers import named
from tunbridge.programs.transforms import transform_for

_STAND_INS = np.array([0.3, -0.3, 2.5, -2.5])


class Survey:
    """The sites of a program that JAX can trace. Any other raises `Untraceable`.

    By site, `trace` gives the `data`, the `mean` of normal data, the value of a `normal` unknown,
    and whatever else that is random the site `uses`.
    """

    def __init__(self, program: Program, recentre: bool = True) -> None:
        self.program, self.recentre = program, recentre
        self.sites: dict[str, Site] = {}
        self.minibatch_rows: set[int] = set()
        with compile_time():
            self.trace = staged = Staged.of(self._trace, np.zeros(()))
            self._read_traced_data(staged.pick(lambda outputs: outputs["data"]))
        for name in _used_marks(staged.equations, jax.tree.leaves(staged.outputs)):
            if name in self.sites:
                self.sites[name].is_used = True
        for site in self.sites.values():
            if site.data is not None and site.support is not None:
                require_inside(site.name, site.support, site.data)
            if site.is_imputed and missing_name(site.name) in self.sites:
                raise duplicate(missing_name(site.name))

    @property
    def places(self) -> dict[str, tuple[int, ...]]:
        return {name: site.place for name, site in self.sites.items()}

    @property
    def observed(self) -> dict[str, Array]:
        """The data of each variable that has any."""
        found = {name: site.data for name, site in self.sites.items() if site.data is not None}
        return {name: data for name, data in found.items() if not np.isnan(data).all()}

    @property
    def is_normalised(self) -> bool:
        return all(site.is_normalised for site in self.sites.values())

    def _trace(self, stand_in: Array) -> dict[str, Any]:
        records = _Surveying(self, stand_in).through(self.program)
        return {key: fields_of(records, key) for key in ("data", "uses", "mean", "normal")}

    def _read_traced_data(self, staged: Staged) -> None:
        """Within a scan, data arrive as traced values. They are data if no unknown moves them."""
        pending = []
        for name, atom in staged.outputs.items():
            if not hasattr(atom, "val") and atom in staged.constants:
                self.sites[name].data = np.asarray(staged.constants[atom])
            else:
                pending.append(name)
        if pending:
            part = staged.pick(lambda outputs: {name: outputs[name] for name in pending})
            count = len(_STAND_INS)
            for name, values in RowWise(part, 0.0, most=count)(count, _STAND_INS).items():
                if all(np.array_equal(values[0], other, equal_nan=True) for other in values[1:]):
                    self.sites[name].data = values[0]


def _used_marks(equations: Sequence[Any], outputs: Sequence[Any]) -> Iterator[str]:
    used = {id(atom) for equation in equations for atom in equation.invars} | set(map(id, outputs))
    for equation in equations:
        if equation.primitive.name == "name" and id(equation.outvars[0]) in used:
            yield equation.params["name"]
        for inner in core.jaxprs_in_params(equation.params):
            yield from _used_marks(inner.eqns, inner.outvars)


def _traced_parameters(distribution: Distribution) -> list[Array]:
    return [leaf for _, leaf, _ in distribution.leaves() if is_jax(leaf)]


class _Surveying(Traced):
    """Gives every unknown a value made from one stand-in number."""

    def __init__(self, survey: Survey, stand_in: Array) -> None:
        super().__init__({}, {})
        self._survey, self._stand_in = survey, stand_in
        self._rng = np.random.default_rng(0)
        self._may_recentre = survey.recentre

    def _add(self, name: str, role: Any, shape: Shape) -> Site:
        site = Site(name, role, self.scope.place, self.scope.steps, shape)
        self._survey.sites[name] = site
        return site

    def _add_random(self, name: str, role: str, distribution: Distribution, shape: Shape) -> Site:
        site, support = self._add(name, role, shape), distribution.support
        site.is_discrete, site.event_ndim = support.discrete, len(distribution.event_shape)
        site.is_normalised = distribution.is_normalised
        site.sums_out_gaps = distribution.sums_out_gaps
        site.support = support if is_fixed(support) else None
        if not _traced_parameters(distribution):
            site.prior = distribution
        if not support.discrete:
            transform = transform_for(support)
            site.free_shape = transform.free_shape(shape) if transform else None
        elif site.support and support.form == "box" and not site.event_ndim:
            low, high = support.limits
            span = np.max(high - low, initial=0)
            site.n_values = int(span) + 1 if np.isfinite(span) else None
        return site

    def _made_up(self, site: Site, distribution: Distribution) -> Array:
        transform = transform_for(distribution.support)
        if transform and site.free_shape is not None:
            return transform.forward(self._stand_in * self._rng.standard_normal(site.free_shape))[0]
        steps = self._stand_in * self._rng.standard_normal(site.shape) > 0
        return typed(distribution, distribution.support.inner_point + steps)

    def sample(self, name: str, distribution: Distribution, batch: Shape) -> Any:
        self.record(name, uses=_traced_parameters(distribution))
        site = self._add_random(name, "latent", distribution, batch + distribution.event_shape)
        value = self._made_up(site, distribution)
        if type(distribution) in (Normal, MultivariateNormal) and not self.scope.place:
            self.scope.records[name]["normal"] = value
        # Coordinates that moved with a discrete value would tie it to everything downstream.
        site.can_recentre = self._may_recentre and can_recentre(distribution)
        self._may_recentre &= not site.is_discrete
        return named(value, name)

    def observe(self, name: str, distribution: Distribution, value: Array) -> Any:
        site = self._add_random(name, "observed", distribution, value.shape)
        fields: dict[str, Any] = {"uses": _traced_parameters(distribution)}
        if type(distribution) in (Normal, LogNormal) and not self.scope.place:
            fields = {
                "mean": distribution.parameters["loc"],
                "uses": distribution.parameters["scale"],
            }
            fields = {key: own for key, own in fields.items() if is_jax(own)}
        if is_jax(value) or self.scope.place:
            self.record(name, data=value, **fields)
        else:
            self.record(name, **fields)
            site.data = value
        if not is_jax(value) and not np.isnan(value).any():
            return typed(distribution, value)
        self._may_recentre &= is_jax(value) or not site.is_discrete
        whole = filled(distribution, value, self._made_up(site, distribution))
        return named(checkpoint_name(whole, name), name)  # a mark, to see whether it gets used

    def deterministic(self, name: str, value: Array) -> None:
        self.record(name, uses=value)
        self._add(name, "derived", value.shape)

    def factor(self, name: str, log_weight: Array) -> None:
        self.record(name, uses=log_weight)
        self._add(name, "factor", log_weight.shape)

    @contextlib.contextmanager
    def minibatch(self, columns: Sequence[Array]) -> Iterator[Sequence[Any]]:
        self._survey.minibatch_rows.add(len(columns[0]))
        yield columns
