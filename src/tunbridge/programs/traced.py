"""What all runs under JAX share: inputs and records by name, and `scan`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from tunbridge.dist.arrays import Array
from tunbridge.dist.base import Shape
from tunbridge.programs.faults import Untraceable
from tunbridge.programs.program import Program
from tunbridge.programs.statements import Run, Step
from tunbridge.programs.tracers import answering_to_numpy, has_lost_write
from tunbridge.programs.values import as_arrays
from tunbridge.runtime.errors import InputError

Place: TypeAlias = tuple[int, ...]
"""The scans around a statement, outermost first, each by its position among its siblings."""

Records: TypeAlias = dict[str, dict[str, Any]]


@dataclass
class Scope:
    """The program's top level, or one step of a scan."""

    inputs: Mapping[str, Any]
    place: Place = ()
    steps: Shape = ()
    records: Records = field(default_factory=dict)
    n_scans: int = 0
    trace: Any = field(default_factory=get_opaque_trace_state)


def fields_of(records: Records, key: str) -> dict[str, Any]:
    return {name: fields[key] for name, fields in records.items() if key in fields}


def duplicate(name: str) -> InputError:
    return InputError(
        f"The name {name!r} is used twice. In a loop, use shape= or tb.scan, or number the names."
    )


def checked_step(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError("The step of tb.scan must return a pair: the carry, and a result or None.")
    return result[0], result[1]


class Traced(Run):
    """Within a scan, a variable sees one step of its input, and its records are stacked."""

    def __init__(self, inputs: Mapping[str, Any], places: Mapping[str, Place]) -> None:
        self.scope, self._places = Scope(inputs), places

    def through(self, program: Program) -> Records:
        with answering_to_numpy():
            program.run(self)
        return self.scope.records

    def before(self, statement: str) -> None:
        if statement != "scan" and get_opaque_trace_state() != self.scope.trace:
            raise InputError(
                f"tb.{statement} cannot stand within jax.lax, jax.vmap or jax.jit. Use tb.scan for "
                "a loop, shape= for a batch and np.where for a choice."
            )
        if has_lost_write():
            raise Untraceable(
                "Before this line, a random value was written into a NumPy array by out= or +=, "
                "and another name for that array cannot see it. Write total = total + x."
            )

    def record(self, name: str, **fields: Any) -> None:
        if name in self.scope.records:
            raise duplicate(name)
        self.scope.records[name] = fields

    def deterministic(self, name: str, value: Array) -> None:
        self.record(name, value=value)

    def scan(self, step: Step, init: Any, xs: Any, length: int) -> tuple[Any, Any]:
        outer = self.scope
        place = (*outer.place, outer.n_scans)
        outer.n_scans += 1
        inputs = {
            name: arrays
            for name, arrays in outer.inputs.items()
            if self._places[name][: len(place)] == place
        }

        def body(carry: Any, sliced: tuple[Any, Mapping[str, Any]]) -> Any:
            self.scope = Scope(sliced[1], place, (*outer.steps, length))
            after, result = as_arrays(checked_step(step(carry, sliced[0])))
            _require_same_form(carry, after)
            return after, (result, self.scope.records)

        try:
            carry, (results, records) = jax.lax.scan(body, as_arrays(init), (xs, inputs), length)
        finally:
            self.scope = outer
        for name, fields in records.items():
            self.record(name, **fields)
        return carry, results


def _require_same_form(before: Any, after: Any) -> None:
    forms = [jax.tree.map(jnp.shape, carry) for carry in (before, after)]
    if forms[0] != forms[1]:
        raise InputError(
            f"The carry of tb.scan must keep its shape, but goes from {forms[0]} to {forms[1]}."
        )
