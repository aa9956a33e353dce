"""Points and weights for an expectation under any distribution."""

import numpy as np

from tunbridge.dist.base import Distribution
from tunbridge.dist.censored import Censored
from tunbridge.programs.transforms import Box
from tunbridge.runtime.kernel import Floats

_SCOUTS, _DRAWS, _WHOLE_NUMBERS = 200, 20_000, 1000
_STEPS = np.linspace(-12, 12, 601)
_UNLIKELY = -200.0


def nodes_of(own: Distribution) -> tuple[Floats, Floats]:
    """Nodes on a new first axis, and the log of the width that each stands for.

    Numbers get a quadrature about a few draws. Anything else gets many fixed draws.
    """
    rng, support = np.random.default_rng(0), own.support
    if isinstance(own, Censored) and not support.discrete:
        bounds = [np.broadcast_to(b, own.batch_shape) for b in own.parameters.values()]
        nodes, widths = _continuous(own, own.base.sample_batch((_SCOUTS, *own.batch_shape), rng))
        nodes = np.concatenate([bounds, nodes])
        widths = np.concatenate([np.zeros_like(bounds, float), widths])
    elif own.event_shape or (support.form != "box" and not support.discrete):
        nodes = own.sample(_DRAWS, rng).astype(float)
        return nodes, -own.log_prob(nodes) - np.log(_DRAWS)
    else:
        nodes, widths = (_discrete if support.discrete else _continuous)(
            own, own.sample(_SCOUTS, rng)
        )
    # A node without mass is moved to one with, since its score might not be finite.
    with np.errstate(invalid="ignore"):
        logs = own.log_prob(nodes) + widths
    useful = np.isfinite(logs) & (logs > _UNLIKELY)
    best = np.take_along_axis(nodes, np.where(useful, logs, -np.inf).argmax(axis=0)[None], axis=0)
    return np.where(useful, nodes, best), np.where(useful, widths, -np.inf)


def _continuous(own: Distribution, draws: Floats) -> tuple[Floats, Floats]:
    low, high = own.support.limits
    box = Box(*(None if np.isinf(bound).all() else bound for bound in (low, high)))
    steps = _STEPS.reshape(-1, *[1] * len(own.batch_shape))
    with np.errstate(all="ignore"):
        free = np.where((low < draws) & (draws < high), box.inverse(draws), np.nan)
        free = np.where(
            np.isnan(free).sum(axis=0) > len(free) - 5, steps[::3][: len(free)] / 6, free
        )
        first, middle, last = np.nanquantile(free, [0.25, 0.5, 0.75], axis=0)
        nodes, log_slopes = box.forward(middle + (last - first) / 2 * np.sinh(steps))
        widths = np.log((last - first) / 2 * np.cosh(steps) * (_STEPS[1] - _STEPS[0])) + log_slopes
    return nodes, np.where((low < nodes) & (nodes < high), widths, -np.inf)


def _discrete(own: Distribution, draws: Floats) -> tuple[Floats, Floats]:
    """Every number if there are few enough, or else steps that lengthen towards the far tail."""
    (low, high), reach = own.support.limits, np.ptp(draws, axis=0) + 10.0
    first = np.maximum(draws.min(axis=0) - 2 * reach, low)
    first = np.where(first - low < _WHOLE_NUMBERS, low, first)
    spare = np.minimum(draws.max(axis=0) + 20 * reach, high) - first - _WHOLE_NUMBERS
    counts = np.arange(-1, _WHOLE_NUMBERS + 2).reshape(-1, *[1] * len(own.batch_shape))
    nodes = first + counts + np.floor(spare.clip(0) * (counts / _WHOLE_NUMBERS) ** 4)
    return nodes[1:-1], np.log((nodes[2:] - nodes[:-2]) / 2)
