"""Default Bayes factors for t-tests and regressions."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import norm  # unlike NumPy's, it scales before it squares
from scipy.special import gammaln, logsumexp

from tunbridge.dist import StudentT
from tunbridge.objective.evidence import SIDES, BayesFactor
from tunbridge.objective.g_priors import LEAST_UNEXPLAINED, GPrior
from tunbridge.runtime.errors import DataNotice, InputError, quoted, suggestion, warn
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import finite, one_of, positive

_METHODS = "jzs", "fractional", "intrinsic"
_TRAINING_SAMPLES, _TRAINING_CELLS = 50_000, 5_000_000


def t_test(
    x: Any,
    y: Any = None,
    *,
    paired: bool = False,
    mean: float = 0.0,
    alternative: str = "two-sided",
    method: str = "jzs",
    scale: float = math.sqrt(2) / 2,
    sigma: float | None = None,
) -> BayesFactor:
    """Does the mean of `x`, less that of `y`, differ from `mean`? Missing values are left out.

    Under "jzs" the standardised effect is Cauchy with this `scale`. "fractional" and "intrinsic"
    train a flat prior on part of the data, and can take a known standard deviation `sigma`.
    """
    method, sign = one_of("method", method, _METHODS), one_of("alternative", alternative, [*SIDES])
    samples = [_sample(x, "x") - finite("mean", mean), *([] if y is None else [_sample(y, "y")])]
    largest = [np.nanmax(np.abs(own), initial=0) for own in samples]
    if paired:
        if y is None or len(samples[0]) != len(samples[1]):
            raise InputError("A paired test needs x and y of one length.")
        samples, largest = [samples[0] - samples[1]], [max(largest)]
    groups = [own[~np.isnan(own)] for own in samples]
    values, sizes = np.concatenate(groups), [len(own) for own in groups]
    if min(sizes) < 1 or len(values) <= len(groups):
        raise InputError(f"There are too few values for a t-test: {quoted(sizes)}.")
    freedom, n = len(values) - len(groups), 1 / sum(1 / size for size in sizes)
    varies = (np.ptp(own) > 4 * np.spacing(size) for own, size in zip(groups, largest, strict=True))
    if sigma is None and not any(varies):
        raise InputError("The values do not vary, so no effect can be standardised.")
    effect = groups[0].mean() - (groups[1].mean() if len(groups) > 1 else 0)
    residuals = np.concatenate([own - own.mean() for own in groups])
    spread = norm(residuals) / math.sqrt(freedom) if sigma is None else positive("sigma", sigma)
    t = effect * math.sqrt(n) / spread

    if method == "jzs":
        if sigma is not None:
            raise InputError("sigma is for the methods 'fractional' and 'intrinsic'.")
        prior = GPrior.zellner_siow(n, 1, positive("scale", scale))
        terms = prior.terms(freedom + 1, 1, max(freedom / (freedom + t**2), LEAST_UNEXPLAINED))
        if sign != "two-sided":  # twice the posterior probability of that side, given g
            shrunk = t * np.sqrt(prior.g * (freedom + 1) / (freedom * (1 + prior.g) + t**2))
            terms += np.log(2) + StudentT(freedom + 1).log_cdf(
                shrunk if sign == "greater" else -shrunk
            )
        log = logsumexp(terms)
    elif sign != "two-sided":
        raise InputError("A one-sided test needs method='jzs'.")
    else:
        design = np.ones((len(values), len(groups)))
        design[sizes[0] :, -1] = 0
        values = values - (values.mean() if len(groups) > 1 else 0)
        log = _trained(design, len(groups) - 1, values / spread, method, sigma is not None)
    subject = "mean" if y is None else "difference"
    return BayesFactor(
        float(log), f"{subject} {SIDES[sign]} {mean:g}", f"{subject} = {mean:g}", method, float(t)
    )


def regression_test(
    X: Any,
    y: Any,
    *,
    null: Sequence[Hashable] = (),
    method: str = "jzs",
    scale: float = math.sqrt(2) / 4,
) -> BayesFactor:
    """Do the columns of `X` predict `y` better than an intercept and the `null` columns alone?

    Under "jzs" the standardised slopes are Cauchy with this `scale`; 1 is Zellner and Siow's own.
    """
    from tunbridge.data.source import read
    from tunbridge.data.target import read_values, require_one_order
    from tunbridge.predictors.terms import Terms, learned_table

    method, source = one_of("method", method, _METHODS), read(X)
    require_one_order(source, y=y)
    values, n = read_values(y, source.n_rows), source.n_rows
    table = learned_table(source, None, n, needs_columns=True)
    terms, names = Terms.of(table, np.ones(n)), [source.name(j) for j in range(source.width)]
    null = [] if null is None else [null] if np.isscalar(null) else list(null)
    for name in null:
        if name not in names:
            raise InputError(f"null names the column {name!r}; {suggestion(name, names)}")
    matrix, named = terms.matrix(table, slice(None)), terms.named()
    kept = [0, *(term.place for term in named if names[term.column] in null)]
    small = _basis(matrix[:, kept], np.empty((n, 0)))
    design = _basis(matrix[:, [term.place for term in named]], small)
    n_null, n_full = small.shape[1], design.shape[1]
    if n_full == n_null:
        raise InputError("X has no column that adds anything to the null model.")
    if n <= n_full or not np.ptp(values):
        raise InputError(f"A test of {n_full} terms needs more rows than that, and y must vary.")

    values = values - values.mean()
    values /= norm(values) / math.sqrt(n)
    left = [max(_fits(design[:, :k], values)[0] / n, LEAST_UNEXPLAINED) for k in (n_null, n_full)]
    if method == "jzs":
        prior = GPrior.zellner_siow(n, n_full, positive("scale", scale))
        log = prior.log_bayes_factor(n - 1, n_full - 1, left[1])
        log -= prior.log_bayes_factor(n - 1, n_null - 1, left[0]) if n_null > 1 else 0
    else:
        log = _trained(design, n_null, values, method, known_variance=False)
    f = (left[0] / left[1] - 1) * (n - n_full) / (n_full - n_null)
    simple = f"{quoted(null)} alone" if null else "the intercept alone"
    return BayesFactor(float(log), "all the predictors", simple, method, float(f))


def _sample(values: Any, name: str) -> Floats:
    try:
        sample = pd.Series(np.squeeze(np.asarray(values))[()]).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one column of numbers.") from None
    if np.isinf(sample).any():
        raise InputError(f"{name} is infinite in row {np.isinf(sample).argmax()}.")
    if n_missing := np.isnan(sample).sum():
        warn(DataNotice(f"Left out the missing values of {name}: {n_missing:,}."))
    return sample


def _basis(columns: Floats, known: Floats) -> Floats:
    """The orthonormal columns `known`, and then as many more as it takes to span `columns`."""
    left, sizes, _ = np.linalg.svd(columns - known @ (known.T @ columns), full_matrices=False)
    return np.hstack([known, left[:, sizes > 1e-7 * math.sqrt(len(columns))]])


def _fits(design: Floats, values: Floats) -> tuple[Any, Any]:
    """The residual sum of squares and the log volume of the design, on the last axes."""
    root: Any = np.linalg.qr(np.concatenate([design, values[..., None]], axis=-1), mode="r")
    sizes, width = np.abs(root.diagonal(axis1=-2, axis2=-1)), design.shape[-1]
    with np.errstate(divide="ignore"):
        logs = np.log(np.where(sizes > 1e-10, sizes, 0)[..., :width])
    return (sizes[..., width:] ** 2).sum(axis=-1), logs.sum(axis=-1)


def _log_marginal(design: Floats, values: Floats, known_variance: bool, power: float = 1.0) -> Any:
    """Of the likelihood to this power, under a flat prior on the slopes and the log variance.

    Factors that are the same for any design are left out.
    """
    (n, width), (scatter, log_volume) = design.shape[-2:], _fits(design, values)
    if known_variance:
        return width / 2 * np.log(2 * np.pi / power) - log_volume - power * scatter / 2
    half = (n * power - width) / 2
    with np.errstate(divide="ignore"):
        return gammaln(half) - half * np.log(np.pi * scatter) - log_volume


def _trained(
    design: Floats, n_null: int, values: Floats, method: str, known_variance: bool
) -> float:
    """The improper Bayes factor, corrected by that of a minimal share of the data."""

    def improper(rows: Any, power: float = 1.0) -> Any:
        full, null = (
            _log_marginal(design[rows, :width], values[rows], known_variance, power)
            for width in (None, n_null)
        )
        with np.errstate(invalid="ignore"):
            return full - null

    n, least = len(values), design.shape[1] + (not known_variance)
    if method == "fractional":
        return float(improper(slice(None)) - improper(slice(None), least / n))
    most = min(_TRAINING_SAMPLES, _TRAINING_CELLS // least**2 + 100)
    if math.comb(n, least) <= most:
        samples = np.array(list(itertools.combinations(range(n), least)))
    else:
        order, rng = np.lexsort([*design.T, values]), np.random.default_rng(0)
        samples = order[[rng.choice(n, least, replace=False) for _ in range(most)]]
    logs = improper(samples)
    proper = np.isfinite(logs) & (
        known_variance | (_fits(design[samples], values[samples])[0] > 1e-20)
    )
    if not proper.any():
        raise InputError("No minimal sample of the rows can train the prior. Use 'fractional'.")
    return float(improper(slice(None)) + logsumexp(-logs[proper]) - np.log(proper.sum()))
