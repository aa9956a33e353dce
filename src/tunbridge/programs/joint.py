"""The run that scores a program at given unconstrained and discrete values."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tunbridge.dist.arrays import MIXED as xp
from tunbridge.dist.arrays import Array, is_jax
from tunbridge.dist.base import Distribution, Shape
from tunbridge.dist.normal import Normal
from tunbridge.programs.centring import prior_of, recentred
from tunbridge.programs.collapsing import marked_log_likelihood
from tunbridge.programs.scoring import is_valid, log_density, seen_log_density
from tunbridge.programs.shapes import absent_rows, filled, typed
from tunbridge.programs.sites import Site
from tunbridge.programs.survey import Survey
from tunbridge.programs.traced import Traced
from tunbridge.programs.tracers import named
from tunbridge.programs.transforms import transform_for
from tunbridge.runtime.errors import InputError


class Joint(Traced):
    """Records each site's `value`, and its `prior`, `jacobian` and `likelihood` terms.

    An unknown's input holds `choice`, `standard` if it is an effect that is integrated out, or else
    `free`, with `centring` if it is recentred.
    """

    def __init__(
        self, survey: Survey, inputs: Mapping[str, Any], rows: Array, collapse: bool
    ) -> None:
        super().__init__(inputs, survey.places)
        self._sites, self._rows, self._collapse = survey.sites, rows, collapse
        self._weight: float | None = None

    def _unknown(self, site: Site, distribution: Distribution) -> dict[str, Any]:
        if self._weight is not None:
            raise InputError(
                f"{site.draw_name!r} is an unknown within tb.minibatch, which may hold only "
                "observations."
            )
        given, support = self.scope.inputs[site.name], distribution.support
        if "choice" in given:
            return {"value": typed(distribution, support.low + given["choice"])}
        if "standard" in given:
            terms = Normal().log_prob_inside(standard := given["standard"]).sum()
            return {
                "value": prior_of(distribution, standard.ndim).value(standard),
                "prior": xp.where(xp.all(is_valid(distribution)), terms, -np.inf),
            }
        transform = transform_for(support)
        assert transform is not None
        free = given["free"]
        if "centring" in given:
            prior, standard, terms = recentred(distribution, free, *given["centring"])
            value = transform.forward(prior.value(standard))[0]
            return {"value": value, "prior": terms, "conditional": (prior, standard)}
        value, jacobian = transform.forward(free)
        return {"value": value, "jacobian": jacobian}

    def sample(self, name: str, distribution: Distribution, batch: Shape) -> Any:
        fields = self._unknown(self._sites[name], distribution)
        if "prior" not in fields:
            is_inside = "jacobian" in fields and distribution.support.form != "ordered"
            fields["prior"] = log_density(distribution, fields["value"].astype(float), is_inside)
        self.record(name, **fields, **_parameters(distribution))
        return named(fields["value"], name)

    def observe(self, name: str, distribution: Distribution, value: Array) -> Any:
        site = self._sites[name]
        is_inside = site.data is not None and site.support is not None
        if site.is_imputed:
            return self._impute(site, distribution, value)
        if site.gaps is not None:
            terms = seen_log_density(distribution, value, is_inside)
        else:
            may_collapse = self._collapse and not self.scope.place
            terms = marked_log_likelihood(distribution, value) if may_collapse else None
            terms = log_density(distribution, value, is_inside) if terms is None else terms
        self.record(name, likelihood=self._weighted(terms), **_parameters(distribution))
        return named(typed(distribution, value if site.gaps is None else jnp.asarray(value)), name)

    def _impute(self, site: Site, distribution: Distribution, data: Array) -> Array:
        fields = self._unknown(site, distribution)
        fields["value"] = filled(distribution, data, fields["value"])
        if "jacobian" in fields:
            fields["jacobian"] = xp.where(xp.isnan(data), fields["jacobian"], 0.0)
        terms = log_density(distribution, fields["value"].astype(float))
        absent = absent_rows(distribution, data)
        fields |= {"prior": xp.where(absent, terms, 0), "likelihood": xp.where(absent, 0, terms)}
        self.record(site.name, **fields, **_parameters(distribution))
        return named(fields["value"], site.name)

    def factor(self, name: str, log_weight: Array) -> None:
        self.record(name, likelihood=self._weighted(log_weight))

    def deterministic(self, name: str, value: Array) -> None:
        if self._weight is not None:
            raise InputError(f"{name!r} would differ from batch to batch within tb.minibatch.")
        super().deterministic(name, value)

    def _weighted(self, terms: Array) -> Array:
        return terms if self._weight is None else self._weight * terms

    @contextlib.contextmanager
    def minibatch(self, columns: Sequence[Array]) -> Iterator[Sequence[Any]]:
        if not len(self._rows):
            yield columns
            return
        self._weight = len(columns[0]) / len(self._rows)
        yield [jnp.asarray(column).at[self._rows].get(mode="clip") for column in columns]
        self._weight = None


def _parameters(distribution: Distribution) -> dict[str, Any]:
    """Whether each random parameter is within its domain, to explain a failed start."""
    return {
        "parameters": {
            f"{key} must be {domain.name}": domain.contains(leaf).all()
            for key, leaf, domain in distribution.leaves()
            if is_jax(leaf) and np.size(leaf)
        }
    }
