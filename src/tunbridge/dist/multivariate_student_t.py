"""Student's t distribution over vectors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tunbridge.dist import support
from tunbridge.dist.arrays import Array, Namespace
from tunbridge.dist.base import Shape
from tunbridge.dist.matrices import Spread
from tunbridge.dist.multivariate_normal import Elliptical
from tunbridge.dist.student_t import t_log_peak, t_mean, t_variance
from tunbridge.runtime.kernel import Floats


@dataclass(frozen=True, eq=False)
class MultivariateStudentT(Elliptical):
    """`loc + scale_tril @ z / sqrt(w / df)`, with z standard normal and w from `Chi2(df)`."""

    df: Array
    loc: Array = 0.0
    scale_tril: Array = None

    domains: ClassVar = {
        "df": support.positive,
        "loc": support.vector_of(support.real),
        "scale_tril": support.factor,
    }

    def __post_init__(self) -> None:
        self._settle("scale_tril")
        object.__setattr__(self, "_spread", Spread(self.scale_tril))

    @property
    def mean(self) -> Array:
        return self._broadcast(t_mean(self._namespace(), self.df[..., None], self.loc))

    @property
    def variance(self) -> Array:
        squared_scales = (self.scale_tril**2).sum(axis=-1)
        return self._broadcast(t_variance(self._namespace(), self.df[..., None], squared_scales))

    def _log_prob(self, xp: Namespace, value: Array) -> Array:
        spread = self._spread
        log_peak = t_log_peak(xp, self.df, spread.width) - spread.half_log_determinant
        squared = spread.squared_distance(value - self.loc) * (1 / self.df)
        return log_peak - (self.df + spread.width) / 2 * xp.log1p(squared)

    def _draw(self, rng: np.random.Generator, size: Shape) -> Floats:
        stretch = np.sqrt(self.df / rng.chisquare(self.df, size))
        return self.loc + stretch[..., None] * self._normal_offsets(rng, size)
