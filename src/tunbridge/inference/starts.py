"""Where to start: points of finite density, in the units that the priors suggest."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tunbridge.inference.failed_start import failure_at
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
    """Positions and their gradients. Each is the best of a few random candidates.

    Candidates keep clear of the far reaches of vague priors, but every other chain also tries
    those, where there may be another mode.
    """
    layout = target.continuous
    found: list[tuple[Floats, Floats]] = []
    tried = []
    for attempt, reach in enumerate(_REACHES):
        pieces = [
            _candidates(site, size, count * _CANDIDATES, reach, attempt % 2 == 0, rng)
            for site, size in zip(layout.sites, layout.sizes, strict=True)
        ]
        positions, bold = (np.hstack(kind) for kind in zip(*pieces, strict=True))
        is_bold = np.arange(len(positions)) // _CANDIDATES % 2 == 1
        positions = np.vstack([positions, bold[is_bold]])
        if init:
            positions = _with_values(target, positions, init, rng)
        tried.append(positions[0])
        values, gradients = evaluate(positions)
        values = np.where(np.isfinite(values) & np.isfinite(gradients).all(axis=1), values, -np.inf)
        best = values.reshape(-1, _CANDIDATES).argmax(axis=1) + np.arange(
            0, len(values), _CANDIDATES
        )
        passable = np.sort(values[: count * _CANDIDATES])[count * _CANDIDATES // 4]
        best[1:count:2] = np.where(values[best[count:]] > passable, best[count:], best[1:count:2])
        found += [(positions[row], gradients[row]) for row in best[:count] if values[row] > -np.inf]
        if len(found) >= count:
            break
    if not found:
        raise failure_at(target, tried[0])
    starts, slopes = zip(*(found[i % len(found)] for i in range(count)), strict=True)
    return np.stack(starts), np.stack(slopes)


def _candidates(
    site: Site, size: int, count: int, reach: float, heed_prior: bool, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Cautious rows, and rows from the prior as it is."""
    near_zero = rng.uniform(-reach, reach, (count, size))
    drawn = _from_prior(site, count, rng) if heed_prior else None
    if drawn is None:
        return near_zero, near_zero
    drawn = np.where(np.isfinite(drawn), drawn, near_zero)
    low, high = drawn.min(axis=0), drawn.max(axis=0)
    # A vague prior says nothing about units, and its draws could overflow.
    is_vague = ((low < -2 * reach) & (high > -reach)) | ((high > 2 * reach) & (low < reach))
    return np.where(is_vague, near_zero, drawn), drawn


def _from_prior(site: Site, count: int, rng: np.random.Generator) -> Floats | None:
    transform = site.prior and transform_for(site.prior.support)
    if site.role != "latent" or site.prior is None or not transform:
        return None
    batch = site.full_shape[: len(site.full_shape) - site.event_ndim]
    try:
        with np.errstate(all="ignore"):
            return transform.inverse(site.prior.sample_batch((count, *batch), rng)).reshape(
                count, -1
            )
    except ValueError:  # a flat prior, or one too wide to draw from
        return None


def _with_values(
    target: Target, positions: Floats, init: Mapping[str, Any], rng: np.random.Generator
) -> Floats:
    """The positions, moved so that the variables named in `init` take those values."""
    draws = target.draws(positions, rng.standard_normal((len(positions), target.n_removed)))
    names = [site.draw_name for site in target.continuous.sites] + list(target.effects)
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
