"""Where to start: points of finite density, in the units that the priors suggest."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tunbridge.inference.failed_start import failure_at
from tunbridge.programs.layout import shape_of
from tunbridge.programs.replay import Replay, known_values
from tunbridge.programs.sites import Site
from tunbridge.programs.target import Target
from tunbridge.programs.traced import fields_of
from tunbridge.programs.transforms import transform_for
from tunbridge.runtime.errors import InputError, suggestion
from tunbridge.runtime.kernel import Floats

_CANDIDATES = 8
_REACHES = 2.0, 0.1, 6.0, 20.0, 6.0, 2.0, 50.0


def starting_points(
    target: Target,
    evaluate: Callable[[Floats], tuple[Floats, Floats]],
    count: int,
    rng: np.random.Generator,
    init: Mapping[str, Any] | None,
) -> tuple[Floats, Floats]:
    """Positions and their gradients. Each is the best of a few random candidates."""
    found: list[tuple[Floats, Floats]] = []
    tried = []
    for attempt, reach in enumerate(_REACHES):
        n = count * _CANDIDATES
        pieces = [
            _candidates(site, size, n, reach, attempt % 2 == 0, rng)
            for site, size in zip(target.continuous.sites, target.continuous.sizes, strict=True)
        ]
        positions = np.hstack(pieces)
        if init:
            positions = _with_values(target, positions, init, rng)
        tried.append(positions[0])
        values, gradients = evaluate(positions)
        values = np.where(np.isfinite(values) & np.isfinite(gradients).all(axis=1), values, -np.inf)
        best = values.reshape(count, -1).argmax(axis=1) + _CANDIDATES * np.arange(count)
        found += [(positions[row], gradients[row]) for row in best if values[row] > -np.inf]
        if len(found) >= count:
            break
    if not found:
        raise failure_at(target, tried[0])
    starts, slopes = zip(*(found[i % len(found)] for i in range(count)), strict=True)
    return np.stack(starts), np.stack(slopes)


def _candidates(
    site: Site, size: int, count: int, reach: float, heed_prior: bool, rng: np.random.Generator
) -> Floats:
    near_zero = rng.uniform(-reach, reach, (count, size))
    if site.role != "latent" or site.prior is None or not heed_prior:
        return near_zero
    transform = transform_for(site.prior.support)
    assert transform is not None
    batch = site.full_shape[: len(site.full_shape) - site.event_ndim]
    try:
        with np.errstate(all="ignore"):
            drawn = transform.inverse(site.prior.sample_batch((count, *batch), rng))
    except ValueError:  # a flat prior, or one too wide to draw from
        return near_zero
    drawn = np.broadcast_to(drawn, (count, *shape_of(site))).reshape(count, size)
    # A vague prior says nothing about units, and its draws could overflow.
    is_vague = (drawn.min(axis=0) < -2 * reach) & (drawn.max(axis=0) > -reach)
    is_vague |= (drawn.max(axis=0) > 2 * reach) & (drawn.min(axis=0) < reach)
    return np.where(is_vague | ~np.isfinite(drawn), near_zero, drawn)


def _with_values(
    target: Target, positions: Floats, init: Mapping[str, Any], rng: np.random.Generator
) -> Floats:
    """The positions, moved so that the variables named in `init` take those values."""
    draws = target.draws(positions, rng.random((len(positions), target.discrete.size)))
    names = [site.draw_name for site in target.continuous.sites]
    for name, value in init.items():
        if name not in names:
            raise InputError(
                f"init names {name!r}, no continuous unknown: {suggestion(name, names)}"
            )
        try:
            draws[name] = np.broadcast_to(np.asarray(value, float), draws[name].shape)
        except ValueError:
            raise InputError(f"init[{name!r}] must have shape {draws[name].shape[1:]}.") from None
    replay = Replay(
        target.survey,
        known_values(target.survey, draws),
        lambda records: target.continuous.join(fields_of(records, "free")),
    )
    moved = replay(len(positions), rng)
    is_lost = ~np.isfinite(moved).any(axis=0)
    if is_lost.any():
        name = target.continuous.owner(int(is_lost.argmax())).draw_name
        raise InputError(f"The initial value of {name!r} must lie strictly inside its support.")
    return moved
