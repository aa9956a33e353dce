"""The IBF sampler: independent posterior draws for a problem with missing data, with no chain."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from tunbridge.dist.base import Distribution
from tunbridge.inference.weights import effective_count, resampled
from tunbridge.posterior.checks import check
from tunbridge.posterior.posterior import Posterior
from tunbridge.programs.transforms import transform_for
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, generator, whole_number

Conditional = Callable[[Any], Distribution]
_MOST_ENUMERATED, _SURPLUS = 20_000, 10
_EXACT_STEPS, _NOISY_STEPS, _DRAWS_A_STEP = 500, 20, 200
_FURTHEST = 20.0  # on the unconstrained scale of a bounded parameter


def ibf_sample(
    theta_given_missing: Conditional,
    missing_given_theta: Conditional,
    start: Any,
    *,
    draws: int = 4000,
    proposals: int | None = None,
    random_state: Seed = None,
) -> Posterior:
    """Draws of "theta" and "missing", from their two conditionals given the observed data.

    EM finds the mode of theta from `start`. The missing data are weighed there by the inverse Bayes
    formula: all their values if those are few, which is exact, or else `proposals` drawn ones.
    """
    rng, draws = generator(random_state), whole_number("draws", draws)
    if not (callable(theta_given_missing) and callable(missing_given_theta)):
        raise InputError("Each conditional must be a function that returns one of tb.dist.")
    try:
        theta = np.asarray(start, np.float64)[()]
    except (TypeError, ValueError):
        raise InputError(f"start must be a value of theta; got {start!r:.60}.") from None
    values = _all_values(_called(missing_given_theta, theta)) if proposals is None else None
    every = None if values is None else _stacked(theta_given_missing, values)
    for _ in range(_NOISY_STEPS if every is None else _EXACT_STEPS):
        missing, before = _called(missing_given_theta, theta), theta
        if every is None:
            drawn = _stacked(theta_given_missing, missing.sample(_DRAWS_A_STEP, rng))
            theta = _mode(drawn, np.full(_DRAWS_A_STEP, 1 / _DRAWS_A_STEP), theta)
        else:
            theta = _mode(every, softmax(_totals(missing.log_prob(values))), theta)
            if np.allclose(theta, before, rtol=1e-9, atol=0):
                break

    missing, exact = _called(missing_given_theta, theta), every is not None
    if values is None or every is None:
        count = _SURPLUS * draws if proposals is None else whole_number("proposals", proposals)
        values = missing.sample(count, rng)
        every = _stacked(theta_given_missing, values)
    log_weights = -_totals(every.log_prob(theta))
    ratios = log_weights + _totals(missing.log_prob(values))
    log_weights = ratios if exact else log_weights
    if not (log_weights < np.inf).all():
        raise InputError("The IBF sampler needs every theta to be possible with any missing data.")
    chosen = resampled(log_weights, draws, rng)
    thetas = every.map(lambda leaf, _: leaf[chosen]).sample(random_state=rng)
    for other in thetas[:3]:
        again = _totals(_called(missing_given_theta, other).log_prob(values))
        if not np.ptp((again - _totals(every.log_prob(other)))[chosen] - ratios[chosen]) < 1e-5:
            raise InputError("The conditionals are incompatible: no joint distribution has both.")

    diagnostics = {"mode": theta, "exact": exact}
    if not exact:
        diagnostics["weight_ess"] = ess = effective_count(log_weights)
        few = f"The proposals are worth only {ess:,.0f} draws. Raise proposals, or use tb.infer."
        diagnostics["problems"] = [few] if ess < draws else []
    posterior = Posterior(
        {"theta": thetas[None], "missing": values[chosen][None]}, "ibf", {}, diagnostics
    )
    check(posterior)
    return posterior


def _called(conditional: Conditional, value: Any) -> Distribution:
    if not isinstance(found := conditional(value), Distribution):
        raise InputError(f"A conditional must return one of tb.dist; got a {type(found).__name__}.")
    return found


def _totals(logs: Floats) -> Floats:
    return logs.reshape(len(logs), -1).sum(axis=1)


def _all_values(missing: Distribution) -> Any:
    if not missing.support.discrete or missing.event_shape:
        return None
    low, high = (
        np.broadcast_to(end, missing.batch_shape).ravel() for end in missing.support.limits
    )
    if np.log(high - low + 1).sum() > np.log(_MOST_ENUMERATED):
        return None
    each = (range(int(first), int(last) + 1) for first, last in zip(low, high, strict=True))
    return np.array(list(itertools.product(*each))).reshape(-1, *missing.batch_shape)


def _stacked(conditional: Conditional, values: Sequence[Any] | Any) -> Distribution:
    """The conditional at each value, as one batch."""
    distinct, places = np.unique(values, axis=0, return_inverse=True)
    found = [_called(conditional, value) for value in distinct]
    batch = found[0].batch_shape
    columns = zip(*((leaf for _, leaf, _ in own.leaves()) for own in found), strict=True)

    def stack(leaf: Any, own_ndim: int) -> Any:
        padding = (1,) * (len(batch) + own_ndim - leaf.ndim)
        return np.array(next(columns))[places.ravel()].reshape(-1, *padding, *leaf.shape)

    return found[0].map(stack)


def _mode(batch: Distribution, weights: Floats, theta: Any) -> Any:
    """The maximisation step of EM."""
    support = batch.map(lambda leaf, _: leaf[0]).support
    if support.discrete or (transform := transform_for(support)) is None:
        raise InputError("The IBF sampler needs a continuous theta.")
    if not support.contains(theta).all():
        raise InputError(f"start must be {support.name}.")
    free = np.asarray(
        transform.inverse(np.broadcast_to(theta, batch.batch_shape[1:] + batch.event_shape))
    )
    unbounded = support.form == "box" and np.isinf(support.limits).all()
    scale = (
        np.sqrt(weights @ np.reshape(batch.variance, (len(weights), -1))).reshape(free.shape)
        if unbounded
        else 1.0
    )
    scale = np.where(np.isfinite(scale), scale, 1.0)

    def at(step: Floats) -> Any:
        moved = free + scale * step.reshape(free.shape)
        return transform.forward(moved if unbounded else moved.clip(-_FURTHEST, _FURTHEST))[0]

    def loss(step: Floats) -> float:
        return float(-weights @ _totals(batch.log_prob(at(step))).clip(-1e100, 1e100))

    return at(minimize(loss, np.zeros(free.size), jac="3-point", options={"gtol": 1e-8}).x)[()]
