"""The single densities: `Independent`, `Histogram`, `Mixed`, `Student` and `Gaussian`."""

from dataclasses import replace
from typing import Any

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.schema import Form
from tunbridge.densities.base import Density
from tunbridge.densities.factors.base import Prior, Rules
from tunbridge.densities.factors.bins import bin_edges
from tunbridge.densities.factors.student import TailRules
from tunbridge.densities.family import ALL
from tunbridge.densities.product import ProductFamily
from tunbridge.densities.seeding import standard_sample
from tunbridge.densities.training import Training
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import one_of, positive, whole_number

_ROWS_TO_PLACE_BINS = 50_000


class Independent(Density):
    """One family for each column, and no dependence between columns.

    Parameters
    ----------
    columns
        Kinds by column name or position, as in `{"visits": "poisson", "body": "text"}`, or one
        kind for all. Columns left out are inferred; `columns_` shows the result.
    prior
        `"auto"` is weak and follows the data's units. A number is a pseudo-count. `None` is
        maximum likelihood. A dictionary gives one of these for each family.
    """

    def __init__(self, columns: ColumnKinds = None, prior: Prior = "auto") -> None:
        self.columns = columns
        self.prior = prior

    def column_kinds(self) -> ColumnKinds:
        return self.columns

    def family(self, training: Training) -> ProductFamily:
        return ProductFamily(training.table.schema, Rules.checked("diag", self.prior))

    @property
    def kinds_may_change(self) -> bool:
        return True


class Histogram(Density):
    """As `Independent`, except that the Gaussian, log-normal and date columns are histograms.

    Parameters
    ----------
    bins
        The most bins a column gets. They hold about equal numbers of rows.
    columns, prior
        As for `Independent`. Bins take the categorical prior.
    """

    def __init__(self, bins: int = 16, columns: ColumnKinds = None, prior: Prior = "auto") -> None:
        self.bins = bins
        self.columns = columns
        self.prior = prior

    def column_kinds(self) -> ColumnKinds:
        return self.columns

    def family(self, training: Training) -> ProductFamily:
        rules, n_bins = Rules.checked("diag", self.prior), whole_number("bins", self.bins, least=2)
        schema = training.table.schema
        if training.table.part(Form.REALS) is not None:
            training.table.require_finite()
            many = training.table.n_rows > _ROWS_TO_PLACE_BINS
            rows = training.take(standard_sample(training, _ROWS_TO_PLACE_BINS) if many else ALL)
            rules = replace(rules, edges=bin_edges(rows.table.parts[0], rows.weights, n_bins))
        return ProductFamily(schema, rules)

    @property
    def batches_merge(self) -> bool:
        return False


class Mixed(Density):
    """As `Independent`, except that the Gaussian, log-normal and date columns are jointly normal.

    Parameters
    ----------
    covariance
        As for `Gaussian`.
    columns, prior
        As for `Independent`.
    """

    def __init__(
        self, covariance: str = "full", columns: ColumnKinds = None, prior: Prior = "auto"
    ) -> None:
        self.covariance = covariance
        self.columns = columns
        self.prior = prior

    def column_kinds(self) -> ColumnKinds:
        return self.columns

    def family(self, training: Training) -> ProductFamily:
        return ProductFamily(training.table.schema, Rules.checked(self.covariance, self.prior))


class Student(Density):
    """As `Mixed`, with the numeric columns jointly Student-t, so that outliers move it little.

    Parameters
    ----------
    df
        The degrees of freedom, or `"auto"` to learn them, from 1.1 to 200, for each component.
    columns, prior
        As for `Independent`. The scale matrix takes the Gaussian prior.
    """

    def __init__(
        self, df: float | str = "auto", columns: ColumnKinds = None, prior: Prior = "auto"
    ) -> None:
        self.df = df
        self.columns = columns
        self.prior = prior

    def column_kinds(self) -> ColumnKinds:
        return self.columns

    def family(self, training: Training) -> ProductFamily:
        rules = TailRules.checked("full", self.prior)
        if isinstance(self.df, str):
            one_of("df, unless a number,", self.df, ["auto"])
        else:
            rules = replace(rules, df=positive("df", self.df))
        return ProductFamily(training.table.schema, rules)

    @property
    def batches_merge(self) -> bool:
        return False


class Gaussian(Density):
    """A multivariate normal over numeric columns.

    Parameters
    ----------
    covariance
        `"full"`, `"diag"` or `"spherical"`. `"tied"` is one full covariance for all the classes or
        components of the model that this density stands in.
    ddof
        Scatter is divided by the number of rows less `ddof`.
    prior
        As for `Independent`.
    """

    def __init__(self, covariance: str = "full", ddof: int = 0, prior: Prior = "auto") -> None:
        self.covariance = covariance
        self.ddof = ddof
        self.prior = prior

    def column_kinds(self) -> ColumnKinds:
        return "gaussian"

    def family(self, training: Training) -> ProductFamily:
        return ProductFamily(
            training.table.schema, Rules.checked(self.covariance, self.prior, self.ddof)
        )

    @property
    def _gaussians(self) -> Any:
        return self._fitted.components.factors[0]  # type: ignore[attr-defined]

    @property
    def mean_(self) -> Floats:
        return self._gaussians.means[0].copy()

    @property
    def covariance_(self) -> Floats:
        return self._gaussians.covariances[0]
