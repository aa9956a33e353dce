"""Class priors and misclassification costs, however the user writes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tunbridge.data.target import read_some_classes
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats, Ints


def class_place(label: Any, classes: NDArray[Any]) -> int:
    for place, known in enumerate(classes):
        if known == label:
            return place
    raise InputError(f"{label!r} is not a class; the classes are {quoted(classes.tolist(), 10)}.")


def class_places(y: Any, n_rows: int, classes: NDArray[Any]) -> Ints:
    """Each row's place among `classes`, or -1 where its class is missing."""
    if y is None or (np.shape(y) == (n_rows,) and np.all(pd.isna(y))):
        return np.full(n_rows, -1, np.int32)
    found, codes = read_some_classes(y, n_rows)
    places = [class_place(label, classes) for label in found.tolist()]
    return np.array([*places, -1], np.int32)[codes]


def checked_prior(prior: Any, classes: NDArray[Any]) -> Floats:
    """Probabilities in the order of `classes`, from "uniform", a sequence or a mapping by label."""
    if isinstance(prior, str) and prior == "uniform":
        return np.full(len(classes), 1 / len(classes))
    if isinstance(prior, Mapping | pd.Series):
        by_place = {class_place(label, classes): value for label, value in prior.items()}
        absent = [label for k, label in enumerate(classes.tolist()) if k not in by_place]
        if absent:
            raise InputError(f"class_prior leaves out {quoted(absent)}.")
        prior = [by_place[k] for k in range(len(classes))]
    values = _numbers(
        prior, (len(classes),), "class_prior must be 'uniform', or one number a class"
    )
    if (values < 0).any() or abs(values.sum() - 1) > 0.01:
        raise InputError(
            f"class_prior must be 0 or more and sum to 1; got {quoted(values.tolist())}."
        )
    return values / values.sum()


def checked_costs(costs: Any, classes: NDArray[Any]) -> Floats:
    """True classes by predicted classes, from a matrix, a frame or {(true, predicted): cost}."""
    if isinstance(costs, pd.DataFrame) and not isinstance(costs.columns, pd.RangeIndex):
        costs = {(true, guess): costs.at[true, guess] for true in costs.index for guess in costs}
    if isinstance(costs, Mapping):
        matrix = (1 - np.eye(len(classes))).astype(object)
        for pair, cost in costs.items():
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise InputError(f"The keys of costs are (true, predicted) pairs; got {pair!r}.")
            matrix[class_place(pair[0], classes), class_place(pair[1], classes)] = cost
        costs = matrix
    shape = len(classes), len(classes)
    return _numbers(costs, shape, "costs must be finite, true classes by predicted classes")


def _numbers(values: Any, shape: tuple[int, ...], rule: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{rule}, of shape {shape}.")
    return array
