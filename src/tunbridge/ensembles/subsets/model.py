"""`AveragedRegression`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import betaln, ndtri
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.scoring import Regressor
from tunbridge.data.source import read
from tunbridge.data.target import read_values, require_one_order, require_spread
from tunbridge.dist.membership import row_weights
from tunbridge.ensembles.subsets.chains import sample_subsets
from tunbridge.ensembles.subsets.enumeration import enumerate_subsets
from tunbridge.ensembles.subsets.given import draw_slopes
from tunbridge.ensembles.subsets.scores import Scores
from tunbridge.objective.g_priors import GPrior
from tunbridge.posterior.posterior import Posterior
from tunbridge.posterior.summary import central_intervals, interval_ends
from tunbridge.predictors.terms import Terms, learned_table
from tunbridge.runtime.errors import FitWarning, InputError, warn
from tunbridge.runtime.kernel import Floats, Longs
from tunbridge.runtime.settings import (
    Seed,
    fit_seed,
    generator,
    one_of,
    positive,
    proportion,
    whole_number,
)
from tunbridge.runtime.threads import in_parallel, single_threaded_blas, spans

MOST_ENUMERATED, MOST_CHOSEN = 25, 200
_N_BEST, _N_DRAWN = 100, 4000
_ROWS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class SubsetFit:
    terms: Terms
    places: Longs  # of the terms that vary, among all
    gram: Floats  # their correlations, and last the response's
    units: Floats  # the standard deviations of those
    mean: float
    n: float
    prior: tuple[Floats, Floats]
    inclusion: Floats
    slopes: Floats  # in standard units
    subsets: Any
    chances: Floats
    drawn: Any
    seed: int

    @cached_property
    def draws(self) -> tuple[Floats, Floats, Floats]:
        """Of the intercept, the slopes of the terms and the noise."""
        rng, unit = np.random.default_rng(self.seed), self.units[-1]
        slopes, noises = draw_slopes(self.gram, self.drawn, GPrior(*self.prior), self.n, rng)
        levels = self.mean + unit * noises * rng.standard_normal(len(noises)) / np.sqrt(self.n)
        return levels, slopes * unit / self.units[:-1], unit * noises

    def rows(self, X: Any) -> Floats:
        table = self.terms.encode(read(X), "AveragedRegression")
        return self.terms.matrix(table, slice(None))[:, self.places]

    def spread(self, values: Floats) -> Floats:
        """From the terms that vary to all that have names, on the last axis."""
        found = np.zeros((*values.shape[:-1], len(self.terms.centres)))
        found[..., self.places] = values
        return found[..., [term.place for term in self.terms.named()]]

    def in_own_units(self, level: Any, slopes: Floats) -> tuple[Any, Floats]:
        slopes = slopes / self.terms.scales[self.places]
        return level - slopes @ self.terms.centres[self.places], self.spread(slopes)


class AveragedRegression(Regressor, BaseEstimator):
    """Linear regression, averaged over every subset of the predictors.

    Parameters
    ----------
    prior
        On the slopes: "zellner-siow", "hyper-g", "unit-information" (g = n), or the number g.
    model_prior
        "uniform" over subsets, "beta-binomial" for uniform over their sizes, or each predictor's
        probability. "auto" is uniform up to 25 predictors, and beta-binomial beyond.
    method
        "enumerate", "mcmc" with `n_steps` proposals, or "auto" to enumerate up to 25 predictors.
    """

    fit_: SubsetFit

    def __init__(
        self,
        prior: str | float = "zellner-siow",
        *,
        model_prior: str | float = "auto",
        method: str = "auto",
        n_steps: int = 2_000_000,
        columns: ColumnKinds = None,
        random_state: Seed = None,
    ) -> None:
        self.prior, self.model_prior, self.method = prior, model_prior, method
        self.n_steps, self.columns, self.random_state = n_steps, columns, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        source, method = read(X), one_of("method", self.method, ["auto", "enumerate", "mcmc"])
        require_one_order(source, y=y, sample_weight=sample_weight)
        weights = row_weights(sample_weight, np.ones(source.n_rows, bool))
        table = learned_table(source, self.columns, n := float(weights.sum()), needs_columns=True)
        values = read_values(y, source.n_rows)
        if n < 3:
            got = f"{n:g} sample(s)" if n else "weights that are all zero"
            raise InputError(f"Averaging needs 3 rows, or that much weight; got {got}.")
        require_spread("y", np.ptp(values))
        terms, mean = Terms.of(table, weights), values[0] + weights @ (values - values[0]) / n
        places = np.array([term.place for term in terms.named()], np.int64)
        gram = np.zeros((len(places) + 1, len(places) + 1))
        for span in table.spans():
            block = np.column_stack([terms.matrix(table, span)[:, places], values[span] - mean])
            gram += (block.T * weights[span]) @ block
        kept = np.append(gram.diagonal()[:-1] > 1e-20 * n, True)
        units = np.sqrt(gram.diagonal()[kept] / n)
        divisors = np.where(units > 0, units, 1) * np.sqrt(n)
        gram, width = gram[np.ix_(kept, kept)] / divisors / divisors[:, None], len(units) - 1
        np.fill_diagonal(gram, 1.0)

        if method == "enumerate" and width > MOST_ENUMERATED:
            raise InputError(
                f"Enumeration is limited to {MOST_ENUMERATED} terms; there are {width}."
            )
        most = min(width, int(n) - 2, MOST_CHOSEN)
        rng = np.random.default_rng(fit_seed(self.random_state))
        prior = self._g_prior(n, max(most, 1))
        least = 1 - gram[-1, :-1] @ np.linalg.pinv(gram[:-1, :-1], 1e-15, True) @ gram[-1, :-1]
        scores = Scores.of(prior, n, self._log_priors(width)[: most + 1], least / 2)
        if width and (method == "mcmc" or width > MOST_ENUMERATED):
            n_steps = whole_number("n_steps", self.n_steps)
            found = sample_subsets(gram, scores, _N_BEST, _N_DRAWN, rng, n_steps)
        else:
            found = enumerate_subsets(gram, scores, _N_BEST, _N_DRAWN, rng)
        if found.drawn.sum(axis=1).max() == MOST_CHOSEN < width:
            warn(
                FitWarning(
                    f"Subsets reached their limit of {MOST_CHOSEN} terms. Use tb.Regression."
                )
            )
        design = terms, places[kept[:-1]], gram, units, float(mean), n, (prior.g, prior.log_weights)
        self.fit_ = SubsetFit(*design, *found, int(rng.integers(2**31)))
        self.n_features_in_ = source.width
        return self

    def _g_prior(self, n: float, most: int) -> GPrior:
        if not isinstance(self.prior, str):
            return GPrior.fixed(positive("prior", self.prior))
        name = one_of(
            "prior, unless g,", self.prior, ["zellner-siow", "hyper-g", "unit-information"]
        )
        if name == "unit-information":
            return GPrior.fixed(n)
        return (GPrior.hyper_g if name == "hyper-g" else GPrior.zellner_siow)(n, most)

    def _log_priors(self, width: int) -> Floats:
        sizes, given = np.arange(width + 1), self.model_prior
        if not isinstance(given, str):
            return sizes * np.log(proportion("model_prior", given) / (1 - given))
        one_of("model_prior, unless a number,", given, ["auto", "uniform", "beta-binomial"])
        uniform = given == "uniform" or (given == "auto" and width <= MOST_ENUMERATED)
        return np.zeros(width + 1) if uniform else betaln(1 + sizes, 1 + width - sizes)

    @property
    def _fitted(self) -> SubsetFit:
        check_is_fitted(self)
        return self.fit_

    @property
    def names_(self) -> list[str]:
        """The terms: each number, and each label but the commonest of its column."""
        return [term.name for term in self._fitted.terms.named()]

    @property
    def feature_names_in_(self) -> Any:
        return self._fitted.terms.schema.feature_names

    @property
    def inclusion_(self) -> Any:
        """Each term's probability of being in the model: a series if the columns had names."""
        found = self._fitted.spread(self.fit_.inclusion.clip(0, 1))
        return found if self.fit_.terms.schema.names is None else pd.Series(found, self.names_)

    @property
    def coef_(self) -> Floats:
        """Averaged slopes, with zero for a subset that lacks the term."""
        return self._fitted.in_own_units(self.fit_.mean, self._slopes)[1]

    @property
    def intercept_(self) -> float:
        return float(self._fitted.in_own_units(self.fit_.mean, self._slopes)[0])

    @property
    def _slopes(self) -> Floats:
        return self._fitted.slopes * self.fit_.units[-1] / self.fit_.units[:-1]

    @property
    def posterior_(self) -> Posterior:
        """Draws of the intercept, each slope and `sigma`."""
        levels, slopes, noises = self._fitted.draws
        intercepts, slopes = self.fit_.in_own_units(levels, slopes)
        named = dict(zip(self.names_, slopes.T, strict=True))
        for name, own in (("Intercept", intercepts), ("sigma", noises)):
            named[f"({name})" if name in named else name] = own
        return Posterior({name: own[None] for name, own in named.items()}, "subsets")

    def best_subsets(self, n: int = 10) -> pd.DataFrame:
        """The likeliest subsets, up to 100: the probability of each, and which terms it has."""
        fit, n = self._fitted, whole_number("n", n)
        table = pd.DataFrame(fit.spread(fit.subsets[:n]) > 0, columns=self.names_)
        table.insert(0, "probability", fit.chances[:n], allow_duplicates=True)
        return table

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        """Each term's inclusion probability, and its averaged slope with a central interval."""
        slopes = self._fitted.in_own_units(*self._fitted.draws[:2])[1]
        low, high = np.quantile(slopes, interval_ends(level), axis=0)
        columns = {
            "inclusion": np.asarray(self.inclusion_),
            "mean": self.coef_,
            "sd": slopes.std(0),
        }
        return pd.DataFrame(columns | {"low": low, "high": high}, self.names_)

    def predict(self, X: Any) -> Floats:
        return self._fitted.rows(X) @ self._slopes + self.fit_.mean

    def predict_draws(self, X: Any, kind: str = "observation", random_state: Seed = None) -> Floats:
        """Draws by rows: of new observations, or with `kind="mean"` of their means."""
        rows, (levels, slopes, noises) = self._fitted.rows(X), self.fit_.draws
        means = levels[:, None] + slopes @ rows.T
        if not _is_noisy(kind):
            return means
        rng = generator(self.random_state if random_state is None else random_state)
        return means + noises[:, None] * rng.standard_normal(means.shape)

    def predict_interval(self, X: Any, level: float = 0.9, kind: str = "observation") -> Floats:
        """Rows by 2: the central interval of a new observation, or with `kind="mean"` its mean."""
        rows, (levels, slopes, noises) = self._fitted.rows(X), self.fit_.draws
        if _is_noisy(kind):
            # Evenly spaced in probability, and shared, so that no row depends on the others.
            errors = ndtri((np.random.default_rng(0).permutation(len(noises)) + 0.5) / len(noises))
            levels = levels + noises * errors

        def of_block(span: slice) -> Floats:
            return central_intervals(rows[span] @ slopes.T + levels, level)

        with single_threaded_blas():
            return np.vstack(in_parallel(of_block, spans(len(rows), _ROWS_AT_ONCE)))


def _is_noisy(kind: str) -> bool:
    return one_of("kind", kind, ["observation", "mean"]) == "observation"
