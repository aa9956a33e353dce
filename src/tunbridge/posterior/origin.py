"""What a posterior asks of the fit that made it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from numpy.typing import NDArray

from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed

if TYPE_CHECKING:
    from tunbridge.posterior.posterior import Posterior

Draws: TypeAlias = dict[str, NDArray[Any]]
"""Arrays by name, each indexed by chain, draw, and then its own axes."""


class Origin(Protocol):
    """A program, its arguments and the sampler's state. Only the state is saved."""

    @property
    def is_attached(self) -> bool:
        """Whether the program and the arguments of the fit are both at hand."""

    def attach(
        self,
        program: Callable[..., Any],
        args: Sequence[Any] | None,
        kwargs: Mapping[str, Any] | None,
    ) -> None:
        """Give a loaded posterior back its program and, optionally, the arguments of the fit."""

    def predict(
        self,
        posterior: "Posterior",
        args: Sequence[Any] | None,
        kwargs: Mapping[str, Any] | None,
        fresh: Sequence[str],
        random_state: Seed,
    ) -> Draws: ...

    def log_likelihood(self, posterior: "Posterior") -> Iterator[dict[str, Floats]]:
        """For successive runs of draws, chain after chain: each observed variable's log density.

        An array is indexed by draw, then by observation. A missing observation has NaN.
        """

    def extended(self, posterior: "Posterior", draws: int, progress: bool) -> "Posterior":
        """The posterior with more draws in every chain."""
