"""Data in pieces that need not fit in memory together: on Dask, or read in turn on this machine."""

import functools
import itertools
import operator
import pickle
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

_Result = TypeVar("_Result")
_FAN_IN = 8
_SHARE_TO_KEEP = 0.25  # of the workers' memory


class Partitions(ABC):
    """Lazy pieces. A piece may be worked out any number of times, and must come out the same."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = list(items)

    def __len__(self) -> int:
        return len(self.items)

    @abstractmethod
    def combined(self, work: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> Self:
        """A piece for each list of arguments. Each is an item, or a value from `given`."""

    @abstractmethod
    def given(self, values: Sequence[Any]) -> Self:
        """Pieces that are at hand already."""

    @abstractmethod
    def merged(self, merge: Callable[[Any, Any], Any]) -> Any:
        """All pieces, merged in their order."""

    @abstractmethod
    def computed(self) -> Iterator[Any]:
        """Each piece in turn."""

    @abstractmethod
    def kept(self, n_bytes: int) -> Self:
        """The same pieces, made cheap to use again if that can be afforded."""

    def map(self, work: Callable[..., Any], *others: "Partitions | Sequence[Any]") -> Self:
        """`work` takes a piece, and the matching one of each of `others`."""
        beside = (own if isinstance(own, Partitions) else self.given(own) for own in others)
        return self.combined(
            work, list(zip(self.items, *(own.items for own in beside), strict=True))
        )

    def fold(self, work: Callable[..., _Result | None], merge: Any, *others: Any) -> _Result:
        """Merge the results of `work`, passing over any that is None."""
        return self.map(work, *others).merged(functools.partial(_unless_none, merge))

    def each(self, work: Callable[..., _Result], *others: Any) -> list[_Result]:
        return self.fold(lambda *pieces: [work(*pieces)], operator.add, *others)

    def only(self, places: Sequence[int]) -> Self:
        return type(self)([self.items[place] for place in places])


def _unless_none(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else merge(first, second)


class LocalPartitions(Partitions):
    """Each item is a function that gives its piece. One piece is in memory at a time."""

    def combined(self, work: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> Self:
        def piece(items: Sequence[Callable[[], Any]]) -> Any:
            return work(*(item() for item in items))

        return type(self)([functools.partial(piece, items) for items in arguments])

    def given(self, values: Sequence[Any]) -> Self:
        return type(self)([lambda value=value: value for value in values])

    def merged(self, merge: Callable[[Any, Any], Any]) -> Any:
        return functools.reduce(merge, self.computed())

    def computed(self) -> Iterator[Any]:
        return (item() for item in self.items)

    def kept(self, n_bytes: int) -> Self:
        return self

    def spooled(self) -> Self:
        """Each piece is worked out once, and then read from a private temporary folder."""
        folder = tempfile.TemporaryDirectory(prefix="tunbridge-")

        @functools.lru_cache(maxsize=1)
        def piece(place: int) -> Any:
            file = Path(folder.name, str(place))
            if file.exists():
                return pickle.loads(file.read_bytes())
            file.write_bytes(pickle.dumps(found := self.items[place](), pickle.HIGHEST_PROTOCOL))
            return found

        return type(self)([functools.partial(piece, place) for place in range(len(self))])


class DaskPartitions(Partitions):
    """Each item is a `dask.delayed`. They run on the current client, or else on Dask's threads."""

    def combined(self, work: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> Self:
        import dask

        # As a node of its own, `work` and the model in it reach each worker only once.
        [shared], call = self.given([work]).items, dask.delayed(_call, name="tunbridge")
        return type(self)([call(shared, *items) for items in arguments])

    def given(self, values: Sequence[Any]) -> Self:
        import dask

        opened = dask.delayed(_Sealed.opened, name="given")
        return type(self)(
            [opened(_Sealed(value), dask_key_name=f"given-{uuid.uuid4().hex}") for value in values]
        )

    def merged(self, merge: Callable[[Any, Any], Any]) -> Any:
        level = self
        while len(level) > 1:
            groups = [level.items[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN)]
            level = self.combined(lambda *results: functools.reduce(merge, results), groups)
        return level.items[0].compute()

    def computed(self) -> Iterator[Any]:
        import dask

        n_workers, items = max(len(_workers()), 1), iter(self.items)
        while some := list(itertools.islice(items, 2 * n_workers)):
            yield from dask.compute(*some)

    def kept(self, n_bytes: int) -> Self:
        import dask

        room = sum(worker["memory_limit"] or 0 for worker in _workers())
        return type(self)(dask.persist(*self.items)) if n_bytes < _SHARE_TO_KEEP * room else self


class _Sealed:
    """Dask would search a value for tasks, and rebuild its dataclasses as it went."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def opened(self) -> Any:
        return self._value


def _call(work: Callable[..., Any], *pieces: Any) -> Any:
    return work(*pieces)


def _workers() -> list[dict[str, Any]]:
    try:
        from distributed import default_client

        return list(default_client().scheduler_info(n_workers=-1)["workers"].values())
    except (ImportError, ValueError):  # no cluster
        return []
