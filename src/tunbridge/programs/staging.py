"""A traced function, split into its structure and its numbers.

A program is traced on its actual data, so it may treat those with any library. The data then become
arguments, and code compiled for one data set serves any other that gives the same structure.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jax.extend import core, source_info_util

from tunbridge.dist.arrays import Array

_TRUSTED = (str(Path(jax.__file__).parent), str(Path(__file__).parents[1]))


@dataclass(frozen=True, eq=False)
class Staged:
    """Call as `staged(staged.numbers, *args)`, under any JAX transformation."""

    equations: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Any
    """A tree of the atoms that are returned."""
    constants: dict[Any, Array]

    @classmethod
    def of(cls, function: Callable[..., Any], *examples: Any) -> Self:
        with jax.enable_x64():
            closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
        jaxpr = closed.jaxpr
        outputs = jax.tree.unflatten(jax.tree.structure(shapes), jaxpr.outvars)
        constants = dict(zip(jaxpr.constvars, closed.consts, strict=True))
        return cls(jaxpr.eqns, jaxpr.invars, outputs, constants)

    def pick(self, choose: Callable[[Any], Any]) -> Self:
        """The part that computes `choose(outputs)`."""
        outputs, kept = choose(self.outputs), []
        live = set(_variables(jax.tree.leaves(outputs)))
        for equation in reversed(self.equations):
            if not live.isdisjoint(equation.outvars):
                kept.append(equation)
                live.update(_variables(equation.invars))
        constants = {atom: value for atom, value in self.constants.items() if atom in live}
        return replace(self, equations=kept[::-1], outputs=outputs, constants=constants)

    def cut_at(self, atoms: Sequence[Any]) -> Self:
        """With these arrays as further inputs, in place of the equations that made them."""
        kept = [e for e in self.equations if set(atoms).isdisjoint(e.outvars)]
        return replace(self, equations=kept, inputs=[*self.inputs, *atoms])

    @functools.cached_property
    def numbers(self) -> list[Array]:
        """The scalars in one vector, then the arrays."""
        atoms = [atom for equation in self.equations for atom in equation.invars]
        scalars = [float(atom.val) for atom in atoms if _is_scalar(atom)]
        return [np.array(scalars), *self.constants.values()]

    def __call__(self, numbers: Sequence[Array], *args: Any) -> Any:
        scalars = iter(jax.numpy.unstack(numbers[0]) if len(numbers[0]) else ())
        known = dict(zip(self.constants, numbers[1:], strict=True))
        known.update(zip(self.inputs, jax.tree.leaves(args), strict=True))

        def read(atom: Any) -> Array:
            return atom.val if isinstance(atom, core.Literal) else known[atom]

        for equation in self.equations:
            operands = [next(scalars) if _is_scalar(a) else read(a) for a in equation.invars]
            known.update(zip(equation.outvars, evaluate(equation, operands), strict=True))
        return jax.tree.map(read, self.outputs)

    def bound(self, *args: Any) -> Any:
        return self(self.numbers, *args)

    @functools.cached_property
    def structure(self) -> Hashable:
        """Equal for two functions only if they differ in nothing but their numbers."""
        leaves, tree = jax.tree.flatten(self.outputs)
        return tree, _outline([*self.constants, *self.inputs], self.equations, leaves, lifted=True)

    @functools.cached_property
    def work(self) -> int:
        """Roughly how many arithmetic operations one call takes."""
        return sum(repeats * work_of(equation) for equation, repeats in walk(self.equations))

    @functools.cached_property
    def cells(self) -> int:
        """Roughly how many numbers one call holds at a time."""
        made = (atom for equation, _ in walk(self.equations) for atom in equation.outvars)
        returned = sum(atom.aval.size for atom in jax.tree.leaves(self.outputs))
        return returned + max((atom.aval.size for atom in made), default=1)


def evaluate(equation: Any, operands: Sequence[Array]) -> Sequence[Array]:
    primitive = equation.primitive
    with source_info_util.user_context(equation.source_info.traceback):
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return results if primitive.multiple_results else [results]


def walk(equations: Sequence[Any], repeats: int = 1) -> Iterator[tuple[Any, int]]:
    """Every equation at every depth, with how often it runs."""
    for equation in equations:
        yield equation, repeats
        for inner in core.jaxprs_in_params(equation.params):
            yield from walk(inner.eqns, repeats * equation.params.get("length", 1))


def work_of(equation: Any) -> int:
    size = sum(atom.aval.size for atom in equation.outvars)
    if equation.primitive.name != "dot_general":
        return size
    (summed, _), _ = equation.params["dimension_numbers"]
    return size * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)


def _variables(atoms: Sequence[Any]) -> Iterator[Any]:
    return (atom for atom in atoms if not isinstance(atom, core.Literal))


def _is_scalar(atom: Any) -> bool:
    return isinstance(atom, core.Literal) and atom.aval.dtype == np.float64 and not atom.aval.shape


def _outline(
    inputs: Sequence[Any], equations: Sequence[Any], outputs: Sequence[Any], lifted: bool = False
) -> Hashable:
    places = {atom: place for place, atom in enumerate(inputs)}

    def name(atom: Any) -> Hashable:
        return _setting(np.asarray(atom.val)) if isinstance(atom, core.Literal) else places[atom]

    lines = []
    for equation in equations:
        operands = tuple(None if lifted and _is_scalar(a) else name(a) for a in equation.invars)
        lines.append((equation.primitive, operands, _settings(equation)))
        places.update({atom: len(places) + i for i, atom in enumerate(equation.outvars)})
    shapes = tuple((atom.aval.shape, atom.aval.dtype) for atom in inputs)
    return shapes, tuple(lines), tuple(map(name, outputs))


def _settings(equation: Any) -> Hashable:
    settings = equation.params
    if equation.primitive.name in ("custom_jvp_call", "custom_vjp_call"):
        # A derivative rule is a new object in every trace. A user's may hide data, so it counts.
        source = settings["call_jaxpr"].jaxpr.debug_info.func_filename or ""
        if source.startswith(_TRUSTED):
            return source, _setting(settings["call_jaxpr"])
    return tuple((key, _setting(value)) for key, value in settings.items())


def _setting(value: Any) -> Hashable:
    if isinstance(value, core.ClosedJaxpr | core.Jaxpr):
        jaxpr = getattr(value, "jaxpr", value)
        held = tuple(_setting(np.asarray(constant)) for constant in getattr(value, "consts", ()))
        return held, _outline([*jaxpr.constvars, *jaxpr.invars], jaxpr.eqns, jaxpr.outvars)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple | list):
        return tuple(map(_setting, value))
    return value
