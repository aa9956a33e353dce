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
from typing import Any, NamedTuple, Self, TypeVar

_Result = TypeVar("_Result")
_FAN_IN = 32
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


class _Step(NamedTuple):
    """A call that waits to become part of a task. The first of its inputs is the function."""

    inputs: tuple[Any, ...]


class _Sealed:
    """Dask would search a value for tasks, and rebuild its dataclasses as it went."""

    def __init__(self, value: Any) -> None:
        self.value = value


class DaskPartitions(Partitions):
    """They run on the current client, or else on Dask's threads.

    An item is a `dask.delayed`, a value or a step. A task costs the scheduler milliseconds, so all
    the steps of one piece become one task.
    """

    def combined(self, work: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> Self:
        shared = _task(_Sealed(work))  # so that a model in it reaches each worker only once
        return type(self)([_Step((shared, *items)) for items in arguments])

    def given(self, values: Sequence[Any]) -> Self:
        return type(self)(list(map(_Sealed, values)))

    def tasks(self) -> list[Any]:
        return [_task(item) if isinstance(item, _Step | _Sealed) else item for item in self.items]

    def merged(self, merge: Callable[[Any, Any], Any]) -> Any:
        level, several = self.tasks(), _Sealed(lambda *results: functools.reduce(merge, results))
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = [_task(_Step((several, *level[at : at + _FAN_IN]))) for at in starts]
        return level[0].compute()

    def computed(self) -> Iterator[Any]:
        import dask

        n_workers, tasks = max(len(_workers()), 1), iter(self.tasks())
        while some := list(itertools.islice(tasks, 2 * n_workers)):
            yield from dask.compute(*some)

    def kept(self, n_bytes: int) -> Self:
        import dask

        room = sum(worker["memory_limit"] or 0 for worker in _workers())
        return type(self)(dask.persist(*self.tasks())) if n_bytes < _SHARE_TO_KEEP * room else self


def _task(item: _Step | _Sealed) -> Any:
    import dask

    needed: list[Any] = []

    def planned(own: Any) -> Any:
        """With each task that it needs replaced by that task's place among the arguments."""
        if isinstance(own, _Step):
            return _Step(tuple(map(planned, own.inputs)))
        if isinstance(own, _Sealed):
            return own
        needed.append(own)
        return len(needed) - 1

    plan, key = _Sealed(planned(item)), f"tunbridge-{uuid.uuid4().hex}"
    return dask.delayed(_carried_out, name="tunbridge")(plan, *needed, dask_key_name=key)


def _carried_out(plan: _Sealed, *needed: Any) -> Any:
    return _value(plan.value, needed)


def _value(own: Any, needed: Sequence[Any]) -> Any:
    """Not a closure: a recursive one is a cycle, and would keep the rows until a collection."""
    if isinstance(own, _Step):
        return operator.call(*(_value(each, needed) for each in own.inputs))
    return own.value if isinstance(own, _Sealed) else needed[own]


def _workers() -> list[dict[str, Any]]:
    try:
        from distributed import default_client

        return list(default_client().scheduler_info(n_workers=-1)["workers"].values())
    except (ImportError, ValueError):  # no cluster
        return []
