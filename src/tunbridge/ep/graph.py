"""`FactorGraph`."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tunbridge.ep.propagation import Normals, Sites, Weights, propagate
from tunbridge.ep.tilts import by_quadrature, within
from tunbridge.runtime.errors import FitWarning, InputError, suggestion, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import finite, non_negative, positive, whole_number

Argument = Hashable | Mapping[Hashable, float]
MOST_CELLS = 2**27


class Beliefs(NamedTuple):
    """A joint normal in place of the posterior."""

    mean: pd.Series
    variance: pd.Series
    covariance: pd.DataFrame
    log_evidence: float
    n_iter: int
    converged: bool


class FactorGraph:
    """Real unknowns with normal priors, and any factors on linear combinations of them.

    A factor's argument is a variable's name, or a dictionary of coefficients by name.
    """

    def __init__(self) -> None:
        self._priors: dict[Hashable, tuple[float, float]] = {}
        self._factors: list[tuple[dict[Hashable, float], Callable[[float, float], Any]]] = []

    def variable(self, name: Hashable, mean: float = 0.0, variance: float = 1.0) -> Hashable:
        """Add an unknown. Returns its name."""
        if name in self._priors:
            raise InputError(f"There is a variable {name!r} already.")
        self._priors[name] = finite("mean", mean), positive("variance", variance)
        return name

    def factor(
        self,
        argument: Argument,
        log_factor: Callable[[Floats], Any] | None = None,
        *,
        moments: Callable[[float, float], Any] | None = None,
    ) -> None:
        """Add a factor, by one of two functions.

        `log_factor` maps an array of the argument's values to their log weights. `moments` maps the
        mean and variance of a normal to the log mass, mean and variance of it times the factor.
        """
        if not callable(log_factor or moments) or (log_factor and moments):
            raise InputError("A factor needs one function: log_factor, or else moments.")
        terms = dict(argument) if isinstance(argument, Mapping) else {argument: 1.0}
        for name, coefficient in terms.items():
            finite(f"The coefficient of {name!r}", coefficient)
            if name not in self._priors:
                raise InputError(
                    f"There is no variable {name!r}; {suggestion(name, list(self._priors))}"
                )
        if not any(terms.values()):
            raise InputError("A factor's argument needs a coefficient that is not 0.")
        self._factors.append((terms, moments or partial(by_quadrature, log_factor)))  # type: ignore[arg-type]

    def observe(self, argument: Argument, value: float, noise: float) -> None:
        """The argument, plus normal noise of variance `noise`, was seen to be `value`."""
        value, noise = finite("value", value), positive("noise", noise)

        def moments(mean: float, variance: float) -> tuple[float, float, float]:
            total, miss = variance + noise, value - mean
            log_mass = -(miss**2 / total + np.log(2 * np.pi * total)) / 2
            return log_mass, mean + miss * variance / total, variance * noise / total

        self.factor(argument, moments=moments)

    def constrain(
        self, argument: Argument, low: float = -np.inf, high: float = np.inf, noise: float = 0.0
    ) -> None:
        """The argument, plus normal noise of variance `noise`, lies between `low` and `high`."""
        if not low < high:
            raise InputError(f"low must be below high; got {low!r} and {high!r}.")
        self.factor(
            argument,
            moments=partial(within, low=low, high=high, noise=non_negative("noise", noise)),
        )

    def run(self, max_iter: int = 500, tol: float = 1e-8, damping: float = 0.5) -> Beliefs:
        """`damping` is the share of each site that a sweep leaves as it was."""
        if not non_negative("damping", damping) < 1:
            raise InputError(f"damping must be below 1; got {damping!r}.")
        names = pd.Index(list(self._priors), tupleize_cols=False)
        if not 0 < len(names) * max(len(names), len(self._factors)) <= MOST_CELLS:
            raise InputError(
                f"Variables times variables or factors must be from 1 to {MOST_CELLS:,}."
            )
        means, variances = np.array(list(self._priors.values())).T
        places = {name: place for place, name in enumerate(self._priors)}
        rows = np.zeros((len(self._factors), len(names)))
        for row, (terms, _) in zip(rows, self._factors, strict=True):
            row[[places[name] for name in terms]] = list(terms.values())
        model = Weights(rows * np.sqrt(variances), rows @ means)
        limits = whole_number("max_iter", max_iter), positive("tol", tol)
        sites = propagate(model.marginals, self._tilt, Sites.flat(len(rows)), damping, *limits)
        if not sites.converged:
            warn(
                FitWarning(
                    f"EP had not settled after {sites.n_iter} sweeps. Raise damping or max_iter; "
                    "if the posterior has several modes, use tb.infer."
                )
            )
        _, mean, root = model.posterior(sites.precisions, sites.shifts)
        root *= np.sqrt(variances)
        covariance = root.T @ root
        return Beliefs(
            pd.Series(means + np.sqrt(variances) * mean, names),
            pd.Series(np.diag(covariance), names),
            pd.DataFrame(covariance, names, names),
            *sites[2:],
        )

    def _tilt(self, means: Floats, variances: Floats) -> Normals:
        each = zip(self._factors, means.tolist(), variances.tolist(), strict=True)
        found = np.array([tilt(*cavity) for (_, tilt), *cavity in each], float).reshape(-1, 3)
        if (bad := np.flatnonzero(~(np.isfinite(found).all(axis=1) & (found[:, 2] > 0)))).size:
            raise InputError(
                f"Factor {bad[0]} gave no finite moments. It may contradict the others."
            )
        return Normals(*found.T)
