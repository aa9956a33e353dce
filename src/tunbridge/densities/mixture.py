"""`Mixture` and `GaussianMixture`: their settings, and what users ask of a fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tunbridge.data.decoding import filled
from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.pieces import by_partition, collected
from tunbridge.data.schema import Form
from tunbridge.data.source import read
from tunbridge.data.table import Table
from tunbridge.densities.base import Density, warn_if_singular
from tunbridge.densities.em import doubt_unless
from tunbridge.densities.factors.base import Prior
from tunbridge.densities.family import Family, Fit
from tunbridge.densities.foreign import as_density
from tunbridge.densities.impossible import require_possible
from tunbridge.densities.mixing import MixtureFamily, Mixtures
from tunbridge.densities.seeding import standard_sample
from tunbridge.densities.selection import Starts
from tunbridge.densities.softmax import to_posterior
from tunbridge.densities.streaming import Stream, stepped
from tunbridge.densities.tabular import Gaussian, Independent
from tunbridge.densities.training import Training, weighted_rows
from tunbridge.densities.variational import VariationalFamily
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import Seed, fit_seed, non_negative, one_of, positive, whole_number
from tunbridge.runtime.threads import single_threaded_blas

_CONCENTRATIONS = {"variational": 0.1, "dirichlet_process": 1.0}
_ROWS_TO_CHOOSE = 20_000
_LEAST_ROWS_A_COMPONENT = 5
_LEAST_ROWS_TO_START, _ROWS_A_COMPONENT = 4096, 256


class Mixture(Density):
    """A mixture of any density.

    Parameters
    ----------
    n_components
        A number, or `"auto"` to choose one: by BIC for EM, and otherwise by the evidence bound.
    component
        The density to mix. `None` is `Independent()`, which makes a latent class model.
    method
        `"em"`; or Bayesian, with `"variational"` (Dirichlet weights) or `"dirichlet_process"`.
        Those score by the predictive density, and leave spare components empty.
    concentration
        Of the prior on the weights: the larger, the more components are used.
    max_iter, tol
        EM stops when a step gains less than `tol` in mean log likelihood. With `tol=0` it takes
        all `max_iter` steps.
    n_init
        How many k-means++ starts to try. The best one is run to convergence.
    random_state
        Seeds the starts and `sample`. Fits are repeatable without it.
    progress
        Show a bar on a terminal during a long fit.
    """

    _stream: Stream | None = None

    def __init__(
        self,
        n_components: int | str = "auto",
        component: Any = None,
        *,
        method: str = "em",
        concentration: float | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        n_init: int = 4,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.n_components = n_components
        self.component = component
        self.method = method
        self.concentration = concentration
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state
        self.progress = progress

    def _component(self) -> Density:
        return Independent() if self.component is None else as_density(self.component)

    def column_kinds(self) -> ColumnKinds:
        return self._component().column_kinds()

    def family(self, training: Training) -> MixtureFamily:
        size = whole_number(
            "n_components of a mixture inside a mixture or an HMM", self.n_components
        )
        one_of("method of a mixture inside a mixture or an HMM", self.method, ["em"])
        return MixtureFamily(self._component().family(training), size)

    @property
    def batches_merge(self) -> bool:
        return False

    def learn(self, training: Training) -> Fit:
        size, shapes = self._checked_size(training), self._component().shapes()
        if len(training.table.schema.columns_of(*Form.REALS.value)) < 2:
            shapes = dict(list(shapes.items())[:1])
        inners = {shape: density.family(training) for shape, density in shapes.items()}

        def families(sample: Training) -> dict[str, MixtureFamily]:
            return {
                shape: self._around(inner.guarded(sample), sample)
                for shape, inner in inners.items()
            }

        return self._learned(training, size, families, len(inners) > 1)

    def learn_beside(self, fit: Fit, training: Training) -> Fit:
        family: Any = fit.family.carried(fit.statistics, fit.schema, training.table.schema)[0]
        most = max(training.group_sizes.min() // _LEAST_ROWS_A_COMPONENT, 1)
        size = None if isinstance(self.n_components, str) else min(self.n_components, most)
        return self._learned(training, size, lambda _: {"": family}, False)

    def _around(self, inner: Family, sample: Training) -> MixtureFamily:
        if one_of("method", self.method, ["em", *_CONCENTRATIONS]) == "em":
            return MixtureFamily(inner, 1)
        concentration = _CONCENTRATIONS[self.method]
        if self.concentration != "auto":
            concentration = positive("concentration, unless 'auto',", self.concentration)
        return VariationalFamily.over(inner, sample, concentration, self.method != "variational")

    def _learned(
        self,
        training: Training,
        size: int | None,
        families: Callable[[Training], dict[str, MixtureFamily]],
        chooses_shape: bool,
    ) -> Fit:
        max_iter, tol = whole_number("max_iter", self.max_iter), non_negative("tol", self.tol)
        n_init, seed = whole_number("n_init", self.n_init), fit_seed(self.random_state)
        # Left to itself, variational Bayes empties a spare component slowly, if at all.
        least = size if size and (self.method == "em" or tol == 0) else 1
        chooses = chooses_shape or least != size
        rows = max((size or 0) * _ROWS_A_COMPONENT * training.n_groups, _ROWS_TO_CHOOSE * chooses)

        with single_threaded_blas(), progress_bar("EM", None, self.progress) as step_done:
            sample = training.take(standard_sample(training, max(rows, _LEAST_ROWS_TO_START)))
            starts, tried = Starts(sample, seed, n_init, max_iter, step_done), families(sample)
            family, trials = replace(next(iter(tried.values())), size=least), ()
            if chooses:
                family, trials = starts.chosen(tried, least, size)
            model, statistics, n_iter, converged = family.run_em(
                training, starts.best(family), max_iter, tol, step_done
            )
        doubt_unless(converged, n_iter, tol)
        if isinstance(family, VariationalFamily):
            statistics = family.tidied(statistics, size)
            model = family.estimate(statistics)
        return Fit(training.table.schema, family, statistics, model, n_iter, converged, trials)

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of `X`. A weight of 2 counts as the row twice. `y` is not used."""
        super().fit(X, y, sample_weight)
        self.__dict__.pop("_stream", None)
        return self

    def partial_fit(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None, *, memory: float = 1.0
    ) -> Self:
        """Online EM: one step on one more batch. Earlier rows' weights are first times `memory`."""
        if not 0 < non_negative("memory", memory) <= 1:
            raise InputError(f"memory must be above 0, and at most 1; got {memory!r}.")
        source, weights, _ = weighted_rows(read(X), sample_weight)
        if self.__sklearn_is_fitted__():
            table = self.further_table(
                source, float(weights.sum()), self.fit_.schema, type(self).__name__
            )
            fit, stream = stepped(
                self.fit_, self._stream, Training.ungrouped(table, weights), memory, self.learn
            )
        else:
            batch = Training.ungrouped(self.training_table(source, float(weights.sum())), weights)
            fit, stream = self.learn(batch), Stream.of(batch)
        warn_if_singular(fit)
        self.fit_, self._stream = fit, stream
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Without the rows of a stream."""
        return {name: item for name, item in super().__getstate__().items() if name != "_stream"}

    def _checked_size(self, training: Training) -> int | None:
        if isinstance(self.n_components, str):
            one_of("n_components, unless a number,", self.n_components, ["auto"])
            return None
        size = whole_number("n_components", self.n_components)
        if size > training.table.n_rows:
            raise InputError(f"n_components is {size}, but n_samples={training.table.n_rows}.")
        return size

    @property
    def _mixture(self) -> Mixtures:
        components = self._fitted.components
        assert isinstance(components, Mixtures)
        return components

    @property
    def n_components_(self) -> int:
        return self._mixture.inner.size

    @property
    def weights_(self) -> Floats:
        return self._mixture.weights.copy()

    @property
    def covariance_type_(self) -> str:
        return self._fitted.family.inner.rules.covariance  # type: ignore[attr-defined]

    @property
    def selection_(self) -> pd.Series:
        """For each covariance and size tried: how far its BIC, or minus twice its evidence bound,
        is above the best."""
        tried = pd.DataFrame(self._fitted.trials, columns=["covariance", "n_components", "excess"])
        excess = tried.set_index(["covariance", "n_components"])["excess"]
        return excess - excess.min()

    @property
    def n_iter_(self) -> int:
        """The EM steps taken on all the rows, after the best start was chosen."""
        return self._fitted.n_iter

    @property
    def converged_(self) -> bool:
        return self._fitted.converged

    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Rows by components: the probability that the component made the row."""
        return self._map_shares(self._encode(X), lambda shares, _: shares.T)

    @by_partition
    def predict(self, X: Any) -> NDArray[np.intp]:
        """Each row's most probable component."""
        return self._map_shares(self._encode(X), lambda shares, _: shares.argmax(axis=0))

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> NDArray[np.intp]:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        scores = collected(self.score_samples(X))
        return float(self._mixture.n_parameters * np.log(len(scores)) - 2 * scores.sum())

    def _map_shares(
        self, table: Table, use: Callable[[Floats, slice], NDArray[Any]]
    ) -> NDArray[Any]:
        inner = self._mixture.inner

        def finish(scores: Floats, rows: slice) -> NDArray[Any]:
            log_evidence, possible = to_posterior(scores, self._mixture.log_weights)
            if not possible:
                require_possible(table, rows, log_evidence, inner, "component")
            return use(scores, rows)

        return inner.map_scores(table, finish)


class GaussianMixture(Mixture):
    """A mixture of multivariate normals. Missing cells are summed out exactly.

    Parameters
    ----------
    covariance
        `"full"`, `"tied"`, `"diag"` or `"spherical"`; or `"auto"` to choose among the first three.
    prior
        `"auto"` keeps components from collapsing, in any units. A number is a count of pseudo-rows
        with the pooled covariance. `None` is maximum likelihood.
    n_components, method, concentration, max_iter, tol, n_init, random_state, progress
        As for `Mixture`.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        covariance: str = "full",
        method: str = "em",
        prior: Prior = "auto",
        *,
        concentration: float | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        n_init: int = 4,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.method = method
        self.prior = prior
        self.concentration = concentration
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def learn(self, training: Training) -> Fit:
        if training.table.schema.sparse:
            raise InputError(
                "A Gaussian mixture does not take sparse input. For counts use tb.Mixture(); "
                "otherwise pass X.toarray()."
            )
        return super().learn(training)

    def _component(self) -> Density:
        return Gaussian(self.covariance, prior=self.prior)

    @property
    def _gaussians(self) -> Any:
        return self._mixture.estimates.factors[0]  # type: ignore[attr-defined]

    @property
    def means_(self) -> Floats:
        """Components by columns."""
        return self._gaussians.means.copy()

    @property
    def covariances_(self) -> Floats:
        """Shaped as in scikit-learn: (k, d, d) full, (d, d) tied, (k, d) diag, (k,) spherical."""
        gaussians, shape = self._gaussians, self.covariance_type_
        if shape in ("full", "tied"):
            return gaussians.covariances if shape == "full" else gaussians.covariances[0]
        return gaussians.variances.copy() if shape == "diag" else gaussians.variances.max(axis=1)

    @by_partition
    def impute(self, X: Any) -> Any:
        """A copy of `X` with each missing cell at its expected value, given the rest of its row."""
        table = self._encode(X)

        def complete(shares: Floats, rows: slice) -> Floats:
            return self._gaussians.completed(table.take(rows).parts[0], shares)

        return filled(X, table.schema, self._map_shares(table, complete))
