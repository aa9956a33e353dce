"""What a kernel is, and how kernels combine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tunbridge.dist.arrays import Array, as_floats, holds_jax
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats


class Jet(NamedTuple):
    """A kernel's value, and its derivatives in its first row's columns, its second's, or both."""

    value: Floats
    by_first: Floats
    by_second: Floats
    by_both: Callable[[], Floats]
    """Worked out on demand: it is larger than the rest by the number of columns."""

    def plus(self, other: "Jet") -> "Jet":
        value, by_first, by_second = map(np.add, self[:3], other[:3])
        return Jet(value, by_first, by_second, lambda: self.by_both() + other.by_both())


class Start(NamedTuple):
    """What a kernel guesses its unset parameters from."""

    X: Floats
    y: Floats
    variance: float
    reach: float
    """Length scales, as a multiple of the usual guess."""
    places: Callable[[Any], list[int]]
    """From a column's name or position to its places in `X`."""

    def usual_lengths(self) -> Floats:
        """Those at which two rows are, on average, about one length apart."""
        varying = np.ptp(self.X, axis=0) > 0
        spreads = np.where(varying, self.X.std(axis=0), np.abs(self.X[0]) + (self.X[0] == 0))
        return spreads * max(int(varying.sum()), 1) ** 0.5


class Kernel(ABC):
    """Immutable. Parameters are in the data's units, and learned in logs."""

    __array_ufunc__ = None  # so that a NumPy number times a kernel is a kernel

    def __call__(self, A: Any, B: Any = None) -> Array:
        """The covariances of the rows of `A` with those of `B`. A vector is one column."""
        A = _as_rows(A)
        B = A if B is None else _as_rows(B)
        if A.shape[1] != B.shape[1]:
            raise InputError(f"A has {A.shape[1]} columns, but B has {B.shape[1]}.")
        return self.between(A, B)

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, other if isinstance(other, Kernel) else Constant(other))

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, other if isinstance(other, Kernel) else Constant(other))

    __radd__, __rmul__ = __add__, __mul__

    @abstractmethod
    def between(self, A: Array, B: Array) -> Array: ...

    @abstractmethod
    def diagonal(self, A: Floats) -> Floats: ...

    @abstractmethod
    def slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> Floats:
        """Rows of `A` by learned parameters: (dK / d log parameter * M) @ v."""

    @abstractmethod
    def jet(self, A: Floats, B: Floats) -> Jet: ...

    @abstractmethod
    def started(self, start: Start) -> Self:
        """With every parameter set, and columns as positions."""

    @abstractmethod
    def parameters(self) -> Iterator[tuple[str, Any]]:
        """The learned ones, by name."""

    @abstractmethod
    def moved(self, values: Iterator[float]) -> Self:
        """With the learned parameters taken in turn from `values`."""

    @property
    def logs(self) -> Floats:
        return np.log(np.concatenate([[], *(np.ravel(value) for _, value in self.parameters())]))

    def at(self, logs: Floats) -> Self:
        return self.moved(iter(np.exp(logs).tolist()))


def _as_rows(rows: Any) -> Array:
    rows = as_floats(rows)
    if rows.ndim not in (1, 2):
        raise InputError(f"A kernel takes a vector, or rows by columns; got shape {rows.shape}.")
    return rows[:, None] if rows.ndim == 1 else rows


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Basic(Kernel):
    """One kernel on some `columns`. Parameters named in `fixed` are not learned."""

    columns: Any = None
    fixed: Any = ()

    learnable: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        fixed = (self.fixed,) if isinstance(self.fixed, str) else tuple(self.fixed)
        if unknown := set(fixed) - set(self.learnable):
            raise InputError(f"fixed names {quoted(unknown)}; there are {quoted(self.learnable)}.")
        object.__setattr__(self, "fixed", fixed)
        if self.columns is not None:
            one = np.ndim(self.columns) == 0
            object.__setattr__(self, "columns", (self.columns,) if one else tuple(self.columns))
        for name in self.learnable:
            if (value := getattr(self, name)) is not None and not holds_jax(value):
                object.__setattr__(self, name, _checked(name, value))

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, np.ndarray):
                return f"[{', '.join(map(shown, value.tolist()))}]"
            return f"{value:.4g}" if isinstance(value, float) else repr(value)

        own = sorted(fields(self), key=lambda field: field.kw_only is True)
        values = {field.name: getattr(self, field.name) for field in own}
        given = (f"{n}={shown(v)}" for n, v in values.items() if v is not None and np.size(v))
        return f"{type(self).__name__}({', '.join(given)})"

    def _value(self, name: str) -> Array:
        """Outside a fit, a parameter that is not set is 1."""
        return 1.0 if getattr(self, name) is None else as_floats(getattr(self, name))

    def _own(self, rows: Array) -> Array:
        if self.columns is None:
            return rows
        if not all(
            isinstance(j, int | np.integer) and 0 <= j < rows.shape[1] for j in self.columns
        ):
            raise InputError(
                f"columns must be positions below {rows.shape[1]}; got {self.columns}."
            )
        return rows[:, np.array(self.columns)]

    def _per_column(self, name: str, rows: Array) -> Array:
        value = self._value(name)
        if np.ndim(value) and len(value) != rows.shape[1]:
            raise InputError(f"{name} has {len(value)} entries, for {rows.shape[1]} columns.")
        return value

    @abstractmethod
    def _guesses(self, start: Start) -> dict[str, Any]:
        """A value for each parameter, from the kernel's own columns."""

    @abstractmethod
    def _slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> dict[str, Floats]: ...

    @abstractmethod
    def _jet(self, A: Floats, B: Floats) -> Jet: ...

    def started(self, start: Start) -> Self:
        placed = self
        if self.columns is not None:
            placed = replace(self, columns=[j for own in self.columns for j in start.places(own)])
        guesses = placed._guesses(start._replace(X=placed._own(start.X)))
        return replace(placed, **{n: v for n, v in guesses.items() if getattr(self, n) is None})

    def parameters(self) -> Iterator[tuple[str, Any]]:
        return ((name, getattr(self, name)) for name in self.learnable if name not in self.fixed)

    def moved(self, values: Iterator[float]) -> Self:
        changes: dict[str, Any] = {
            name: np.fromiter(values, float, len(old)) if np.ndim(old) else next(values)
            for name, old in self.parameters()
        }
        return replace(self, **changes)

    def slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> Floats:
        found, learned = self._slopes(self._own(A), self._own(B), M, v), [np.zeros((len(A), 0))]
        for name, value in self.parameters():
            own = found[name].reshape(len(A), -1)
            learned.append(own if np.ndim(value) else own.sum(axis=1, keepdims=True))
        return np.hstack(learned)

    def jet(self, A: Floats, B: Floats) -> Jet:
        own = self._jet(self._own(A), self._own(B))
        if self.columns is None:
            return own
        spread = np.eye(A.shape[1])[list(self.columns)]
        firsts = own.by_first @ spread, own.by_second @ spread
        return Jet(own.value, *firsts, lambda: spread.T @ own.by_both() @ spread)


def _checked(name: str, value: Any) -> Any:
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim > (name == "length_scale") or not ((array > 0) & (array < np.inf)).all():
        raise InputError(f"{name} must be a finite number above 0; got {value!r}.")
    return array if array.ndim else float(array)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Basic):
    """One offset for all rows. As a factor, it scales another kernel."""

    variance: Any = None

    learnable = ("variance",)

    def between(self, A: Array, B: Array) -> Array:
        return self._value("variance") * np.ones((len(A), len(B)))

    def diagonal(self, A: Floats) -> Floats:
        return np.full(len(A), self._value("variance"))

    def _guesses(self, start: Start) -> dict[str, Any]:
        return {"variance": start.variance}

    def _slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> dict[str, Floats]:
        return {"variance": (self.between(A, B) * M) @ v}

    def _jet(self, A: Floats, B: Floats) -> Jet:
        flat = np.zeros((len(A), len(B), A.shape[1]))
        return Jet(self.between(A, B), flat, flat, lambda: np.zeros((*flat.shape, A.shape[1])))


@dataclass(frozen=True, eq=False, repr=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def parameters(self) -> Iterator[tuple[str, Any]]:
        yield from self.left.parameters()
        yield from self.right.parameters()

    def moved(self, values: Iterator[float]) -> Self:
        return type(self)(self.left.moved(values), self.right.moved(values))


@dataclass(frozen=True, eq=False, repr=False)
class Sum(_Pair):
    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"

    def between(self, A: Array, B: Array) -> Array:
        return self.left.between(A, B) + self.right.between(A, B)

    def diagonal(self, A: Floats) -> Floats:
        return self.left.diagonal(A) + self.right.diagonal(A)

    def slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> Floats:
        return np.hstack([self.left.slopes(A, B, M, v), self.right.slopes(A, B, M, v)])

    def jet(self, A: Floats, B: Floats) -> Jet:
        return self.left.jet(A, B).plus(self.right.jet(A, B))

    def started(self, start: Start) -> Self:
        """Later terms start smaller and shorter, or equal terms would never part."""
        finer = start._replace(variance=start.variance / 10, reach=start.reach / 4)
        return type(self)(self.left.started(start), self.right.started(finer))


@dataclass(frozen=True, eq=False, repr=False)
class Product(_Pair):
    def __repr__(self) -> str:
        sides = self.left, self.right
        return " * ".join(f"({side!r})" if isinstance(side, Sum) else repr(side) for side in sides)

    def between(self, A: Array, B: Array) -> Array:
        return self.left.between(A, B) * self.right.between(A, B)

    def diagonal(self, A: Floats) -> Floats:
        return self.left.diagonal(A) * self.right.diagonal(A)

    def slopes(self, A: Floats, B: Floats, M: Floats | float, v: Floats) -> Floats:
        pairs = (self.left, self.right), (self.right, self.left)
        return np.hstack([one.slopes(A, B, M * other.between(A, B), v) for one, other in pairs])

    def jet(self, A: Floats, B: Floats) -> Jet:
        def times(f: Jet, g: Jet) -> Jet:
            """The terms of the product rule in which the first derivative taken is of `f`."""
            value = g.value[..., None]

            def by_both() -> Floats:
                crossed = f.by_first[..., :, None] * g.by_second[..., None, :]
                return f.by_both() * value[..., None] + crossed

            return Jet(f.value * g.value / 2, f.by_first * value, f.by_second * value, by_both)

        left, right = self.left.jet(A, B), self.right.jet(A, B)
        return times(left, right).plus(times(right, left))

    def started(self, start: Start) -> Self:
        """One factor carries the variance: the one that was given it, if any."""
        plain = start._replace(variance=1.0)
        if getattr(self.right, "variance", None) is not None:
            return type(self)(self.left.started(plain), self.right.started(start))
        return type(self)(self.left.started(start), self.right.started(plain))
