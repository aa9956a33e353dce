"""Bayes' formula, where it has a closed form."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from tunbridge import dist
from tunbridge.dist.arrays import NUMPY
from tunbridge.dist.factorials import log_choose
from tunbridge.dist.membership import row_weights
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import one_of, positive

_LIKELIHOODS: dict[type, list[str]] = {
    dist.Beta: ["binomial"],
    dist.Gamma: ["poisson", "exponential"],
    dist.Dirichlet: ["categorical", "multinomial"],
    dist.Normal: ["normal"],
    dist.NormalInverseGamma: ["normal"],
    dist.NormalInverseWishart: ["normal"],
}


@dataclass(frozen=True, eq=False)
class Update:
    """A prior after some data."""

    posterior: Any
    likelihood: str
    sigma: float | None
    proper_log_evidence: float | None

    @property
    def log_evidence(self) -> float:
        """The log probability of all the data so far."""
        if self.proper_log_evidence is None:
            raise InputError("An improper prior gives no evidence: make its counts positive.")
        return self.proper_log_evidence

    @property
    def predictive(self) -> dist.Distribution:
        """Of one more observation: one trial, or one unit of exposure."""
        return self.predict()

    def predict(self, trials: Any = None, exposure: Any = None) -> dist.Distribution:
        """The distribution of the counts in so many `trials`, or of the events in an `exposure`."""
        _require_relevant(self.likelihood, trials, exposure)
        own = self.posterior
        if not _is_proper(own):
            raise InputError("The posterior is still improper, so it cannot predict. Add data.")
        match own:
            case dist.Beta():
                count = 1 if trials is None else trials
                return dist.BetaBinomial(own.concentration1, own.concentration0, count)
            case dist.Gamma() if self.likelihood == "exponential":
                return dist.Lomax(own.rate, own.concentration)
            case dist.Gamma():
                mean = own.mean * (1 if exposure is None else np.asarray(exposure))
                return dist.NegativeBinomial2(mean, own.concentration)
            case dist.Dirichlet() if trials is None:
                return dist.Categorical(own.mean)
            case dist.Dirichlet():
                return dist.DirichletMultinomial(own.concentration, trials)
            case dist.Normal():
                return dist.Normal(own.loc, np.hypot(own.scale, self.sigma or 0))
        return _student(own, 1 + 1 / own.mean_weight)

    @property
    def marginals(self) -> dict[str, dist.Distribution]:
        """Of a normal's mean, and of its variance or covariance, when both are unknown."""
        own = self.posterior
        if isinstance(own, dist.Distribution):
            raise InputError("There is only one unknown here, and `posterior` is its distribution.")
        found = {"mean": _student(own, 1 / own.mean_weight)}
        if isinstance(own, dist.NormalInverseGamma):
            return found | {"variance": dist.InverseGamma(own.concentration, own.rate)}
        return found | {"covariance": dist.InverseWishart(own.df, own.scale_matrix)}

    def update(self, data: Any, **details: Any) -> "Update":
        """After these data too. `details` are `weights`, `trials` or `exposure`."""
        after = update(self.posterior, data, self.likelihood, sigma=self.sigma, **details)
        known = self.proper_log_evidence
        return replace(
            after, proper_log_evidence=None if known is None else known + after.log_evidence
        )


def update(
    prior: Any,
    data: Any,
    likelihood: str | None = None,
    *,
    weights: Any = None,
    trials: Any = None,
    exposure: Any = None,
    sigma: float | None = None,
) -> Update:
    """The exact posterior, predictive and evidence. Missing observations count for nothing.

    The prior sets the likelihood: Beta for successes in `trials`, Gamma for counts in an `exposure`
    (or "exponential" waits), Dirichlet for outcomes or rows of counts, Normal for values with a
    known `sigma`, and NormalInverseGamma or NormalInverseWishart for values without.
    """
    choices = _LIKELIHOODS.get(type(prior))
    if choices is None or prior.batch_shape:
        names = ", ".join(family.__name__ for family in _LIKELIHOODS)
        raise InputError(f"The prior must be a single one of tb.dist's {names}.")
    try:
        values = np.array(data, np.float64, ndmin=1)
        exposure = None if exposure is None else np.asarray(exposure, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The data and exposure must be numbers. Code labels as 0, 1, 2 and so on."
        ) from None
    has_rows = values.ndim == 2 and values.shape[1] > 1
    usual = choices[-1 if has_rows and isinstance(prior, dist.Dirichlet) else 0]
    likelihood = one_of("likelihood", usual if likelihood is None else likelihood, choices)
    _require_relevant(likelihood, trials, exposure)
    if trials is not None and isinstance(prior, dist.Dirichlet):
        raise InputError("Counts need no trials. Give them as rows: [[2, 0, 1]].")
    if likelihood == "multinomial" or isinstance(prior, dist.NormalInverseWishart):
        values = np.atleast_2d(values)
    elif values.shape[1:] == (1,):
        values = values[:, 0]
    if isinstance(prior, dist.Normal) != (sigma is not None):
        raise InputError("sigma, the known spread of the data, goes with a Normal prior.")

    if sigma is not None:
        posterior, log = _known_spread(prior, values, weights, positive("sigma", sigma))
        return Update(posterior, likelihood, sigma, log)
    posterior, base = _updated(prior, likelihood, values, weights, trials, exposure)
    if not _is_proper(prior):
        return Update(posterior, likelihood, None, None)
    log = posterior.log_normaliser() - prior.log_normaliser() + base
    return Update(posterior, likelihood, None, float(log))


class _Rows(NamedTuple):
    values: Floats
    weights: Floats
    sizes: Floats

    @classmethod
    def of(cls, family: dist.Distribution, values: Floats, weights: Any, sizes: Any) -> "_Rows":
        if values.ndim != 1 or np.shape(sizes) not in ((), values.shape):
            raise InputError("Give one column of data, with one trials or exposure or one a row.")
        seen = ~np.isnan(values)
        if (wrong := seen & ~family.support.contains(values)).any():
            raise InputError(
                f"Row {wrong.argmax()} must be {family.support.name}: {values[wrong][0]}."
            )
        return cls(
            values[seen], row_weights(weights, seen), np.broadcast_to(sizes, len(seen))[seen]
        )


def _updated(
    prior: Any, likelihood: str, values: Floats, weights: Any, trials: Any, exposure: Any
) -> tuple[Any, float]:
    """The posterior, and the part of the log likelihood that holds no parameter."""
    family: Any
    if likelihood == "binomial":
        family = dist.Binomial(1 if trials is None else trials, 0.5)
        y, w, n = _Rows.of(family, values, weights, family.total_count)
        counts = dist.Counts(np.array([w @ (n - y), w @ y]))
        return prior.update(counts), w @ log_choose(NUMPY, n, y)
    if likelihood == "exponential":
        y, w, _ = _Rows.of(dist.Exponential(), values, weights, 1.0)
        return dist.Gamma(prior.concentration + w.sum(), prior.rate + w @ y), 0.0
    if likelihood == "poisson":
        family = dist.Poisson(1.0)
        y, w, time = _Rows.of(family, values, weights, 1.0 if exposure is None else exposure)
        if not dist.support.positive.contains(time).all():
            raise InputError("exposure must be positive.")
        base = family.log_base(y, w) + w @ xlogy(y, time)
        return dist.Gamma(prior.concentration + w @ y, prior.rate + w @ time), base
    if isinstance(prior, dist.Dirichlet):
        even = np.zeros(prior.event_shape)
        totals = np.nansum(values, axis=-1).clip(0).round()
        family = dist.Multinomial(totals, logits=even) if likelihood == "multinomial" else None
        family = family or dist.Categorical(logits=even)
    elif isinstance(prior, dist.NormalInverseWishart):
        family = dist.MultivariateNormal(prior.loc, np.eye(len(prior.loc)))
    else:
        family = dist.Normal()
    return prior.update(family.statistics(values, weights)), family.log_base(values, weights)


def _known_spread(prior: Any, values: Floats, weights: Any, sigma: float) -> tuple[Any, float]:
    seen, weight = dist.Normal().statistics(values, weights), (sigma / prior.scale) ** 2
    both = dist.Moments(weight, prior.loc, np.zeros(())).merge(seen)
    log = np.log(weight / both.weight) - seen.weight * np.log(2 * np.pi * sigma**2)
    posterior = dist.Normal(both.mean, sigma / np.sqrt(both.weight))
    return posterior, float(log - both.scatter / sigma**2) / 2


def _student(prior: Any, stretch: Any) -> dist.Distribution:
    if isinstance(prior, dist.NormalInverseGamma):
        variance = stretch * prior.rate / prior.concentration
        return dist.StudentT(2 * prior.concentration, prior.loc, np.sqrt(variance))
    df = prior.df - len(prior.loc) + 1
    root = np.linalg.cholesky(stretch * prior.scale_matrix / df)
    return dist.MultivariateStudentT(df, prior.loc, root)


def _is_proper(prior: Any) -> bool:
    if isinstance(prior, dist.NormalInverseWishart) and prior.df <= len(prior.loc) - 1:
        return False
    return isinstance(prior, dist.Normal) or bool(np.isfinite(prior.log_normaliser()))


def _require_relevant(likelihood: str, trials: Any, exposure: Any) -> None:
    if trials is not None and likelihood not in ("binomial", "categorical", "multinomial"):
        raise InputError("trials goes with a Beta or a Dirichlet prior.")
    if exposure is not None and likelihood != "poisson":
        raise InputError("exposure goes with a Gamma prior on Poisson counts.")
