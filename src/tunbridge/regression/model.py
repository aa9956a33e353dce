"""`Regression`."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tunbridge.data.source import read
from tunbridge.posterior.loo import Loo
from tunbridge.posterior.posterior import Posterior
from tunbridge.posterior.summary import central_intervals
from tunbridge.regression import priors
from tunbridge.regression.design import Design
from tunbridge.regression.families import FAMILIES
from tunbridge.regression.formula import parse
from tunbridge.regression.merging import Observations
from tunbridge.regression.origin import RegressionOrigin, Sampling
from tunbridge.regression.response import Response, answered
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, fit_seed, one_of

_SHORT_WARMUP = 150


class Regression(BaseEstimator):
    """Hierarchical regression from a formula such as `"y ~ x + (x | group)"`.

    Parameters
    ----------
    formula
        See docs/regression.md.
    family
        gaussian, student_t, bernoulli, binomial, poisson, negative_binomial, gamma, ordinal or
        categorical.
    priors
        Distributions by name, in place of those in `priors_`; or `"horseshoe"`.
    method, chains, draws, random_state, progress
        As for `tb.infer`.
    options
        Those of the method, such as `{"warmup": 1000}`.
    integrate
        Whether a Gaussian model's largest set of effects is integrated out, and drawn afterwards.
    """

    posterior_: Posterior
    priors_: priors.Priors

    def __init__(
        self,
        formula: str,
        family: str = "gaussian",
        priors: Mapping[str, Any] | str | None = None,
        method: str = "nuts",
        *,
        chains: int = 4,
        draws: int = 1000,
        options: Mapping[str, Any] | None = None,
        integrate: bool = True,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.formula = formula
        self.family = family
        self.priors = priors
        self.method = method
        self.chains = chains
        self.draws = draws
        self.options = options
        self.integrate = integrate
        self.random_state = random_state
        self.progress = progress

    def fit(self, frame: Any, y: None = None) -> Self:
        """`frame` holds the response too."""
        from tunbridge.inference.infer import options_of, unchecked
        from tunbridge.regression.program import RegressionProgram

        if y is not None:
            raise InputError("The response is a column of the frame, which the formula names.")
        formula, family = parse(self.formula), one_of("family", self.family, list(FAMILIES))
        source, seed = answered(formula, family, read(frame)), fit_seed(self.random_state)
        response = Response.learn(formula, family, source)
        design, rows = Design.learn(formula, source, has_intercept=family != "ordinal")
        seen = Observations(rows, response.of(source), response.trials_in(source))
        chosen = priors.chosen(design, response, rows, seen.y, self.priors)
        program = RegressionProgram(
            design, response, chosen, seen, self.integrate, self.method in ("nuts", "hmc")
        )
        options = {"warmup": _SHORT_WARMUP} if program.is_small and self.method == "nuts" else {}
        if "integrate" in options_of(self.method):
            options["integrate"] = False  # done already
        settings = self.method, self.chains, self.draws, seed, self.progress
        raw = unchecked(program, None, None, *settings, options | dict(self.options or {}))
        posterior = RegressionOrigin(design, response).posterior(Sampling(raw, program, seed), seen)
        self.posterior_, self.priors_ = posterior, chosen
        return self

    @property
    def _origin(self) -> RegressionOrigin:
        if "posterior_" not in vars(self):
            raise NotFittedError("This Regression is not fitted: call fit.")
        assert isinstance(self.posterior_.origin, RegressionOrigin)
        return self.posterior_.origin

    def __str__(self) -> str:
        if "posterior_" not in vars(self):
            return repr(self)
        listed = [f"  {name} ~ {priors.in_words(prior)}" for name, prior in self.priors_.items()]
        table = self.summary().to_string(float_format="{:.4g}".format)
        return "\n".join([f"{self.formula} ({self.family})", "", "Priors", *listed, "", table])

    @property
    def classes_(self) -> NDArray[Any]:
        if not self._origin.response.labels:
            raise AttributeError(
                "Only the families bernoulli, ordinal and categorical have classes_."
            )
        return pd.Index(self._origin.response.labels).to_numpy()

    @property
    def levels_(self) -> dict[str, tuple[Any, ...]]:
        """The labels of each categorical column and each grouping's columns."""
        design = self._origin.design
        grouped = (pair for g in design.groupings for pair in zip(g.columns, g.labels, strict=True))
        return dict(grouped) | design.columns.levels

    def _effects(self) -> dict[str, tuple[pd.Index, dict[str, str]]]:
        """For each grouping, its groups, and each term's name in the posterior."""
        suffixes = self._origin.response.suffixes
        return {
            g.name: (
                g.index,
                {t + s: g.named(k) + s for s in suffixes for k, t in enumerate(g.terms)},
            )
            for g in self._origin.design.groupings
        }

    @property
    def common_names_(self) -> list[str]:
        """All in the posterior but the effects of single groups."""
        effects = {name for _, names in self._effects().values() for name in names.values()}
        return [name for name in self.posterior_ if name not in effects]

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        return self.posterior_.summary(self.common_names_, level)

    @property
    def group_effects_(self) -> dict[str, pd.DataFrame]:
        """For each grouping, groups by terms: the mean departure from the common coefficient."""
        return {
            grouping: pd.DataFrame(
                {t: self.posterior_[n].mean((0, 1)) for t, n in names.items()}, index
            )
            for grouping, (index, names) in self._effects().items()
        }

    def group_summary(self, grouping: str, level: float = 0.9) -> pd.DataFrame:
        """As `summary`, with a row for each term and group."""
        index, names = self._effects()[one_of("grouping", grouping, list(self._effects()))]
        each = {t: self.posterior_.summary(n, level).set_axis(index) for t, n in names.items()}
        return pd.concat(each, names=["term"])

    @property
    def _has_mean(self) -> bool:
        return self._origin.response.family_name not in ("ordinal", "categorical")

    def predict(self, frame: Any) -> NDArray[Any]:
        """Each row's expected response; or if ordinal or categorical, its likeliest label."""
        origin, source = self._origin, read(frame)
        if not self._has_mean:
            return self.classes_[self.predict_proba(source).argmax(axis=1)]
        rows, trials = origin.design.of(source), origin.response.trials_in(source)
        if origin.response.family.link == "identity":
            at_the_means = origin.predicting(self.posterior_).at_the_means()
            return at_the_means.by_block(rows, 1, lambda predictors, _: predictors[0])[0]
        return origin.drawn(self.posterior_, rows, trials, "mean", 0, lambda d: d.mean(0)[None])[0]

    def predict_proba(self, frame: Any) -> Floats:
        """Rows by `classes_`."""
        if not (labels := self._origin.response.labels):
            raise InputError(
                "predict_proba is for the families bernoulli, ordinal and categorical."
            )
        predicting = self._origin.predicting(self.posterior_)
        rows = self._origin.design.of(read(frame))
        return predicting.by_block(rows, len(labels), lambda x, _: predicting.chances(x).mean(1)).T

    def _drawn(self, frame: Any, kind: str, random_state: Seed, *summarise: Any) -> Floats:
        origin, source = self._origin, read(frame)
        if one_of("kind", kind, ("observation", "mean")) == "mean" and not self._has_mean:
            raise InputError("Labels have no mean. predict_proba gives their chances.")
        rows, trials = origin.design.of(source), origin.response.trials_in(source)
        seed = fit_seed(self.random_state if random_state is None else random_state)
        return origin.drawn(self.posterior_, rows, trials, kind, seed, *summarise)

    def predict_draws(
        self, frame: Any, kind: str = "observation", random_state: Seed = None
    ) -> Floats:
        """Draws by rows, of a new `"observation"` or its `"mean"`. Labels are places in `classes_`.

        The rows of one new group share its effects, which are drawn from their population.
        """
        return self._drawn(frame, kind, random_state)

    def predict_interval(
        self, frame: Any, level: float = 0.9, kind: str = "observation", random_state: Seed = None
    ) -> Floats:
        """Rows by the lower and upper ends of the central interval of `predict_draws`."""
        ends = self._drawn(frame, kind, random_state, lambda own: central_intervals(own.T, level).T)
        return ends.T

    def score_samples(self, frame: Any) -> Floats:
        """The log predictive density of each row's response."""
        rows, y, trials = self._origin.observations(frame)
        predicting = self._origin.predicting(self.posterior_)

        def of_block(predictors: list[Floats], block: slice) -> Floats:
            scores = predicting.distribution(predictors, trials[block]).log_prob(y[block])
            return logsumexp(scores, axis=0) - np.log(len(scores))

        return predicting.by_block(rows, 1, of_block)[0]

    def score(self, frame: Any, y: None = None) -> float:
        """The mean log predictive density."""
        return float(self.score_samples(frame).mean())

    def loo(self, frame: Any = None) -> Loo:
        """Leave-one-out cross-validation. A loaded model needs the `frame` of its fit again."""
        return self._posterior_with(frame).loo()

    def _posterior_with(self, frame: Any) -> Posterior:
        origin = copy.copy(self._origin)
        if frame is not None:
            frame = answered(parse(self.formula), origin.response.family_name, read(frame))
        origin.seen = origin.observations(frame)
        if not np.array_equal(origin.seen.y, self.posterior_.observed[origin.response.name]):
            raise InputError("These are not the rows of the fit. For other rows, use score.")
        return replace(self.posterior_, origin=origin)
