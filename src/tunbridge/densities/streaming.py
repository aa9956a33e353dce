"""Online EM for a mixture.

Steps alone would leave a mixture with the components that its first batch showed. So a sample of
the stream is kept, and fitted afresh while it is small or when a batch is unlike those before it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tunbridge.densities.family import Fit
from tunbridge.densities.reserve import Reserve
from tunbridge.densities.training import Training

_SAMPLE_ROWS = 20_000
_EARLY_GROWTH, _LEAST_GROWTH = 1.5, 1.05  # so that all refits cost a fixed multiple of one
_SURPRISE = 1.0  # nats a row, beyond three standard errors


class Stream(NamedTuple):
    sample: Reserve
    n_at_refit: int
    surprised: bool = False

    @classmethod
    def of(cls, first: Training) -> Self:
        return cls(Reserve().including(first, None, _SAMPLE_ROWS), first.table.n_rows)


def stepped(
    fit: Fit,
    stream: Stream | None,
    batch: Training,
    memory: float,
    learn: Callable[[Training], Fit],
) -> tuple[Fit, Stream | None]:
    """Without a stream, as after `fit` or loading, there are only steps."""
    before = fit.statistics.scaled(memory)
    fit = replace(fit, statistics=before).updated(batch, np.zeros(1, np.int32))
    if stream is None:
        return fit, None

    earlier = stream.sample if memory == 1 else stream.sample.faded(memory)
    sample = earlier.including(batch, None, _SAMPLE_ROWS)
    usual = before.log_likelihood[0] / before.weight.sum()
    now = (fit.statistics.log_likelihood[0] - before.log_likelihood[0]) / batch.weights.sum()
    chance = 3 * np.sqrt(fit.schema.n_modelled / batch.table.n_rows)
    surprised = stream.surprised or usual - now > _SURPRISE + chance
    growth = (
        _LEAST_GROWTH if surprised else _EARLY_GROWTH if sample.n_seen <= _SAMPLE_ROWS else np.inf
    )
    rows = sample.rows(fit.schema) if sample.n_seen >= growth * stream.n_at_refit else None
    if rows is None:
        return fit, Stream(sample, stream.n_at_refit, surprised)
    fresh = learn(Training.ungrouped(rows.table, rows.weights * rows.copies / rows.copies.max()))
    restored = fresh.statistics.scaled(fit.statistics.weight.sum() / fresh.statistics.weight.sum())
    fit = replace(fresh, statistics=restored, components=fresh.family.estimate(restored))
    return fit, Stream(sample, sample.n_seen)
