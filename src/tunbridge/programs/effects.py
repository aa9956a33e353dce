"""Finding the Gaussian group effects of a program, which can be integrated out exactly.

They are normal unknowns that reach nothing but the means of normal data, and those linearly, with
no observation touching two groups. All of that is read from the trace, so it holds at every point.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.extend import core

from tunbridge.programs.dependence import MOVES, Entangled, scopes
from tunbridge.programs.layout import Layout
from tunbridge.programs.survey import Survey

Effects: TypeAlias = Mapping[str, int]
"""For each variable, its axis of groups."""

_FEWEST_GROUPS = 12
_MOST_IN_A_GROUP = 4  # compiling grows with its square
_MOST_LEFT = 25  # unknowns. With more, trajectories stay long and each step is dearer.
_VAGUE = 1e4  # times the spread of the data
_SUMS = frozenset(["add", "sub", "neg", "reduce_sum", "cumsum", "select_n", "copy", "name", *MOVES])
_CURVED = 2


def gaussian_effects(survey: Survey) -> Effects:
    """The largest set that shares one grouping, or none."""
    unknowns = Layout(site for site in survey.sites.values() if site.is_unknown)
    if any(site.is_discrete for site in unknowns.sites):
        return {}
    by_groups = defaultdict[int, dict[str, int]](dict)
    for name in survey.trace.outputs["normal"]:
        site = survey.sites[name]
        batch = site.shape[: len(site.shape) - site.event_ndim]
        if all(batch) and max(batch, default=0) >= _FEWEST_GROUPS and _is_linear(survey, [name]):
            by_groups[max(batch)][name] = batch.index(max(batch))

    def size(effects: Effects) -> int:
        return sum(math.prod(survey.sites[name].shape) for name in effects)

    choices = [(n_groups, effects) for n_groups, effects in by_groups.items()]
    choices += [
        (n, {name: axis}) for n, own in choices if len(own) > 1 for name, axis in own.items()
    ]
    for n_groups, effects in sorted(choices, key=lambda choice: -size(choice[1])):
        is_worthwhile = 0 < unknowns.size - size(effects) <= _MOST_LEFT
        most = 1 if any(_is_vague(survey, name) for name in effects) else _MOST_IN_A_GROUP
        fits = is_worthwhile and size(effects) <= most * n_groups
        if fits and _is_linear(survey, list(effects)) and _keeps_groups_apart(survey, effects):
            return {name: effects[name] for name in survey.sites if name in effects}
    return {}


def _is_vague(survey: Survey, name: str) -> bool:
    """Where rows cannot tell two effects apart, such a prior would be lost to rounding."""
    if (prior := survey.sites[name].prior) is None:
        return False
    spreads = (np.nanstd(data) for data in survey.observed.values() if data.size)
    return bool(np.max(prior.variance) ** 0.5 > _VAGUE * min(spreads, default=0))


def _is_linear(survey: Survey, names: Sequence[str]) -> bool:
    """Whether the variables move some means linearly, and nothing else that has a density."""
    outputs = survey.trace.outputs
    atoms = [outputs["normal"][name] for name in names]
    degrees = _degrees(survey.trace.cut_at(atoms).equations, dict.fromkeys(atoms, 1))

    def highest(tree: Any) -> int:
        return max((_degree(degrees, atom) for atom in jax.tree.leaves(tree)), default=0)

    sites = survey.sites
    others = [own for name, own in outputs["uses"].items() if sites[name].role != "derived"]
    others += [own for name, own in outputs["mean"].items() if sites[name].is_imputed]
    return highest(outputs["mean"]) == 1 and not highest([others, outputs["data"]])


def _degree(degrees: Mapping[Any, int], atom: Any) -> int:
    return 0 if isinstance(atom, core.Literal) else degrees.get(atom, 0)


def _degrees(equations: Sequence[Any], degrees: dict[Any, int]) -> dict[Any, int]:
    """Of each array as a polynomial in the given ones. From `_CURVED` up, it may be anything."""
    for equation in equations:
        given, name = [_degree(degrees, atom) for atom in equation.invars], equation.primitive.name
        if not any(given):
            continue
        if name == "jit":
            inner = next(iter(core.jaxprs_in_params(equation.params)))
            within = _degrees(inner.eqns, dict(zip(inner.invars, given, strict=True)))
            found = [_degree(within, atom) for atom in inner.outvars]
        elif name in ("mul", "dot_general") or (name == "div" and not given[1]):
            found = [sum(given)]
        else:
            is_cast = name == "convert_element_type" and equation.outvars[0].aval.dtype == float
            found = [max(given) if is_cast or name in _SUMS else _CURVED] * len(equation.outvars)
        degrees.update(zip(equation.outvars, found, strict=True))
    return degrees


def _keeps_groups_apart(survey: Survey, effects: Effects) -> bool:
    groups = {
        survey.trace.outputs["normal"][name]: np.indices(survey.sites[name].shape)[axis]
        for name, axis in effects.items()
    }
    means = survey.trace.cut_at(list(groups)).pick(lambda outputs: outputs["mean"])
    try:
        return all(scope.shape[-1] <= 1 for scope in scopes(means, groups).values())
    except Entangled:
        return False
