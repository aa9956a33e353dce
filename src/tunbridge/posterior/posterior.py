"""The result of inference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import NDArray

from tunbridge.posterior.origin import Draws, Origin
from tunbridge.runtime.errors import InputError, suggestion
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, whole_number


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
