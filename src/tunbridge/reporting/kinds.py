"""Telling models apart by name, since to import a class would load its engine: Numba or JAX."""

from typing import Any

from tunbridge.runtime.errors import InputError

_IN_WORDS = {
    "AveragedRegression": "an AveragedRegression",
    "HMM": "an HMM",
    "Optimizer": "an Optimizer, or the result of tb.minimize",
    "Posterior": "a Posterior, from tb.infer or a regression's posterior_",
    "TopicModel": "a topic model",
}


def kinds_of(value: Any) -> list[str]:
    """The names of its classes that are Tunbridge's own, the narrowest first."""
    return [cls.__name__ for cls in type(value).__mro__ if cls.__module__.startswith("tunbridge.")]


def name_of(value: Any) -> str:
    return f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__


def require(value: Any, *kinds: str) -> Any:
    """The value, if it is of one of these kinds."""
    if set(kinds).isdisjoint(kinds_of(value)):
        wanted = " or ".join(_IN_WORDS.get(kind, f"a {kind}") for kind in kinds)
        raise InputError(f"Expected {wanted}; got {name_of(value)}.")
    return value
