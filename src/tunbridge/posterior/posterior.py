"""The result of inference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from tunbridge.posterior.elements import Names
from tunbridge.posterior.origin import Draws, Origin
from tunbridge.runtime.errors import FitWarning, InputError, suggestion, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, whole_number

if TYPE_CHECKING:
    import pandas as pd

    from tunbridge.posterior.loo import Loo

_MARKOV_METHODS = ("nuts", "hmc", "mh")
_MOST_SHOWN = 12


class UnknownVariable(InputError, KeyError):
    __str__ = InputError.__str__


@dataclass(eq=False, repr=False)
class Posterior(Mapping[str, NDArray[Any]]):
    """Equally weighted draws by name, each indexed by chain, draw, and then its own axes."""

    draws: Draws
    method: str
    sample_stats: Draws = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    timings: dict[str, float] = field(default_factory=dict)
    log_evidence: float | None = None
    observed: dict[str, Floats] = field(default_factory=dict)
    outcomes: dict[str, NDArray[Any]] = field(default_factory=dict)
    """From exact enumeration: each variable's value in every outcome of the program."""
    chances: Floats | None = None
    """From exact enumeration: the posterior probability of every outcome."""
    origin: Origin | None = None

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.draws:
            raise UnknownVariable(f"No variable is named {name!r}: {suggestion(name, list(self))}")
        return self.draws[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.draws)

    def __len__(self) -> int:
        return len(self.draws)

    def __repr__(self) -> str:
        shapes = {name: "x".join(map(str, values.shape[2:])) for name, values in self.items()}
        names = [f"{name} ({shape})" if shape else name for name, shape in shapes.items()]
        if len(names) > _MOST_SHOWN:
            names[_MOST_SHOWN:] = [f"and {len(names) - _MOST_SHOWN:,} more"]
        lines = [
            f"Posterior(method={self.method!r}, chains={self.n_chains}, draws={self.n_draws})",
            f"variables: {', '.join(names) or 'none'}",
        ]
        if self.log_evidence is not None:
            lines.append(f"log evidence: {self.log_evidence:.2f}")
        lines += [f"problem: {problem}" for problem in self.diagnostics.get("problems", [])]
        return "\n  ".join(lines)

    @property
    def n_chains(self) -> int:
        return next((values.shape[0] for values in self.values()), 0)

    @property
    def n_draws(self) -> int:
        """The number of draws in each chain."""
        return next((values.shape[1] for values in self.values()), 0)

    @property
    def is_markov(self) -> bool:
        """Whether each draw follows from the one before, so that R-hat and ESS apply."""
        return self.method in _MARKOV_METHODS

    @property
    def is_attached(self) -> bool:
        """Whether the program and the arguments of the fit are at hand, as they are until saved."""
        return self.origin is not None and self.origin.is_attached

    def summary(self, names: Names = None, level: float = 0.9) -> "pd.DataFrame":
        """A row for each element: mean, sd, median and central interval, and how well chains mixed.

        `names` may hold variables or single elements, such as `"theta[3]"`. A variable that some
        draws lack is summarised over the others, whose share is in the column `present`.
        """
        from tunbridge.posterior.summary import summary

        return summary(self, names, level)

    def probabilities(self, name: str) -> "pd.Series | pd.DataFrame":
        """The probability of each value of a discrete variable; a row for each element of an array.

        The value NaN stands for the variable's absence.
        """
        from tunbridge.posterior.summary import probabilities

        return probabilities(self, name)

    def log_likelihood(self) -> Draws:
        """Each observation's log density, by chain, draw and observation; NaN if it is missing."""
        found: Draws = {}
        start, total = 0, self.n_chains * self.n_draws
        for run in self.log_likelihood_runs():
            for name, values in run.items():
                if name not in found:
                    found[name] = np.full((total, *values.shape[1:]), np.nan)
                found[name][start : start + len(values)] = values
            start += max(map(len, run.values()), default=0)
        leading = self.n_chains, self.n_draws
        return {name: values.reshape(leading + values.shape[1:]) for name, values in found.items()}

    def log_likelihood_runs(self) -> Iterator[dict[str, Floats]]:
        """The log likelihood for a run of draws at a time, when all of it would be too large."""
        return self._origin().log_likelihood(self)

    def loo(self) -> "Loo":
        """Estimate how well the model predicts each observation from the others (PSIS-LOO)."""
        from tunbridge.posterior.loo import leave_one_out

        loo = leave_one_out(self)
        if loo.problem:
            warn(FitWarning(loo.problem))
        return loo

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """An `InferenceData` under ArviZ 0.x, or a `DataTree` under ArviZ 1.x."""
        from tunbridge.posterior.export import to_arviz

        return to_arviz(self, log_likelihood)

    def predict(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        fresh: Sequence[str] = (),
        random_state: Seed = None,
    ) -> Draws:
        """Run the program once for each draw, and return what it observes and derives.

        With no arguments, those of the fit are used and its observations are drawn again. Variables
        named in `fresh`, such as the effects of new groups, are drawn from their priors.
        """
        return self._origin().predict(self, args, kwargs, fresh, random_state)

    def extend(self, draws: int, progress: bool = True) -> Self:
        """Add draws to every chain, in place, as if the sampler had never stopped."""
        longer = self._origin().extended(self, whole_number("draws", draws), progress)
        vars(self).update(vars(longer))
        return self

    def _origin(self) -> Origin:
        if self.origin is None:
            raise InputError("This posterior did not come from a program.")
        return self.origin
