"""Likelihoods that are linear in the unknowns, rewritten in terms of sufficient statistics.

A program's run marks the sum over rows by making it a named call. `collapsed` then finds each mark,
reads its predictor, and puts a cheaper equal in its place if there is one.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from tunbridge.dist.arrays import MIXED as xp
from tunbridge.dist.arrays import Array, is_jax
from tunbridge.dist.base import Distribution
from tunbridge.dist.bernoulli import Bernoulli
from tunbridge.dist.normal import LOG_ROOT_TWO_PI, Normal
from tunbridge.programs.least_squares import reduced_squared_error
from tunbridge.programs.linear import Linear, NotLinear, Reader, Reduced
from tunbridge.programs.merging import reduced_bernoulli
from tunbridge.programs.staging import Staged
from tunbridge.runtime.kernel import Floats

_FEWEST_ROWS, _FEWEST_TO_MERGE = 16, 500


def _tunbridge_squared_error(loc: Array, data: Array) -> Array:
    return ((data - loc) ** 2).sum()


def _tunbridge_bernoulli(logits: Array, data: Array) -> Array:
    return Bernoulli(logits=logits).log_prob_inside(data).sum()


_REDUCERS: dict[str, Callable[[Linear, Floats], Reduced]] = {
    _tunbridge_squared_error.__name__: reduced_squared_error,
    _tunbridge_bernoulli.__name__: reduced_bernoulli,
}


def marked_log_likelihood(distribution: Distribution, data: Array) -> Array | None:
    """The total over complete data, or None for a likelihood that could not be collapsed."""
    if is_jax(data) or data.ndim != 1 or len(data) < _FEWEST_ROWS:
        return None
    if type(distribution) is Normal and is_jax(distribution.loc) and not distribution.scale.ndim:
        error, scale = jax.jit(_tunbridge_squared_error)(distribution.loc, data), distribution.scale
        return -0.5 * error / scale**2 - len(data) * (xp.log(scale) + LOG_ROOT_TWO_PI)
    if (
        type(distribution) is Bernoulli
        and is_jax(distribution.logits)
        and len(data) >= _FEWEST_TO_MERGE
    ):
        return jax.jit(_tunbridge_bernoulli)(distribution.logits, data)
    return None


def collapsed(staged: Staged) -> Staged:
    equations, constants = [], dict(staged.constants)
    for equation in staged.equations:
        own = [equation]
        if reduce := _REDUCERS.get(equation.params.get("name")):
            with contextlib.suppress(NotLinear), np.errstate(all="ignore"):
                reader = Reader(staged)
                predictor = reader.linear(equation.invars[0])
                reduced = reduce(predictor, reader.constant(equation.invars[1]))
                own = [*reader.new_equations, _call_of(reduced, predictor, equation, constants)]
        equations += own
    return replace(staged, equations=equations, constants=constants).pick(lambda outputs: outputs)


def _call_of(
    reduced: Reduced, predictor: Linear, replaced: Any, constants: dict[Any, Array]
) -> Any:
    """An equation to stand for `replaced`. Its statistics are added to `constants`."""
    unknowns = [term.unknown for term in predictor.terms]
    statistics = jax.tree.leaves(reduced.statistics)
    shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in unknowns]
    call = Staged.of(lambda *args: jax.jit(reduced.function)(*args), reduced.statistics, shapes)
    given = call.inputs[: len(statistics)]
    constants.update(zip(given, statistics, strict=True))
    return call.equations[0].replace(invars=[*given, *unknowns], outvars=replaced.outvars)
