"""Rank-normalised split R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Each public
function takes draws indexed by chain, draw and any further axes, and returns a value for each
element. Chains of fewer than four draws get NaN; so, except in `mixing`, do draws that hold one.

Inside, a block of elements is indexed by element, chain and draw, so that every sort and transform
runs along contiguous memory.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import special

from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.threads import in_parallel, spans

FEWEST_DRAWS = 4
ROUNDING = 64 * np.finfo(float).eps  # relative; a constant that is computed varies by less
_BLOCK_VALUES = 2**15  # a block and its temporaries stay in cache
_TAILS = (0.05, 0.95)
_FIRST_LAGS = 24  # a chain that mixes well has forgotten its past by then


class Mixing(NamedTuple):
    r_hat: Floats
    ess_bulk: Floats
    ess_tail: Floats


def mixing(draws: ArrayLike) -> Mixing:
    """R-hat and both effective sample sizes, for the price of one ranking, as a fit is judged.

    NaN is a variable's absence from a draw, and ranks below every value, so chains must also agree
    on how often it is present. An element that varies by no more than rounding gets NaN throughout.
    """
    measures = _Block.r_hat, _Block.ess_bulk, _Block.ess_tail
    return Mixing(*_by_element(draws, *measures, prepare=_as_judged))


def r_hat(draws: ArrayLike) -> Floats:
    """Near 1 when the chains agree in location and scale. NaN for one chain or a constant."""
    return _by_element(draws, _Block.r_hat)[0]


def ess_bulk(draws: ArrayLike) -> Floats:
    """The number of independent draws that would place the centre as well as these do."""
    return _by_element(draws, _Block.ess_bulk)[0]


def ess_tail(draws: ArrayLike) -> Floats:
    """The lesser of the effective sample sizes for the 5% and 95% quantiles."""
    return _by_element(draws, _Block.ess_tail)[0]


def ess_mean(draws: ArrayLike) -> Floats:
    """The effective sample size for the mean."""
    return _by_element(draws, _Block.ess_mean)[0]


def mcse_mean(draws: ArrayLike) -> Floats:
    """The Monte Carlo standard error of the mean."""
    return _by_element(draws, _Block.mcse_mean)[0]


def mcse_sd(draws: ArrayLike) -> Floats:
    """The Monte Carlo standard error of the standard deviation."""
    return _by_element(draws, _Block.mcse_sd)[0]


def bfmi(energy: ArrayLike) -> Floats:
    """For each chain, how far the energy moves in one transition, relative to its whole spread."""
    energy = np.asarray(energy, dtype=float)
    if energy.shape[-1] < 2:
        return np.full(energy.shape[:-1], np.nan)
    with np.errstate(all="ignore"):
        return np.mean(np.diff(energy) ** 2, axis=-1) / energy.var(axis=-1, ddof=1)


def element_blocks(draws: NDArray[Any]) -> list[NDArray[Any]]:
    """Views indexed by chain, draw and element, which together hold every element in order."""
    n_chains, n_draws, *shape = draws.shape
    flat = draws.reshape(n_chains, n_draws, math.prod(shape))
    width = max(_BLOCK_VALUES // max(n_chains * n_draws, 1), 2)
    return [flat[..., span] for span in spans(flat.shape[2], width)]


def _by_element(
    draws: ArrayLike,
    *measures: Callable[["_Block"], Floats],
    prepare: Callable[[Floats], Floats] = lambda chains: chains,
) -> Sequence[Floats]:
    draws = np.asarray(draws)

    def measure_block(part: NDArray[Any]) -> Floats:
        if part.shape[1] < FEWEST_DRAWS or not part.size:
            return np.full((len(measures), part.shape[2]), np.nan)
        with np.errstate(all="ignore"):
            block = _Block(prepare(np.ascontiguousarray(part.transpose(2, 0, 1), dtype=float)))
            found = [measure(block) for measure in measures]
        return np.where(np.isnan(block.chains).any(axis=(1, 2)), np.nan, found)

    found = np.hstack(in_parallel(measure_block, element_blocks(draws)))
    return list(found.reshape(len(measures), *draws.shape[2:]))


def _as_judged(chains: Floats) -> Floats:
    if (absent := np.isnan(chains)).any():
        largest = np.fmax.reduce(np.abs(chains), axis=(1, 2), keepdims=True)
        chains = np.where(absent, -1 - 2 * largest, chains)
    low, high = chains.min(axis=(1, 2), keepdims=True), chains.max(axis=(1, 2), keepdims=True)
    is_constant = (high == low) | (high - low < ROUNDING * np.abs(high))
    return np.where(is_constant, np.nan, chains) if is_constant.any() else chains


class _Block:
    """The draws of a few elements, and the work that their measures share."""

    def __init__(self, chains: Floats) -> None:
        self.chains = chains
        self.halves = _halved(chains)
        self._ranking: _Ranking | None = None

    @property
    def ranking(self) -> "_Ranking":
        # Before Python 3.12, `cached_property` would make all threads queue for one lock.
        if self._ranking is None:
            self._ranking = _rank(_pooled(self.halves))
        return self._ranking

    def r_hat(self) -> Floats:
        if self.chains.shape[1] < 2:
            return np.full(len(self.chains), np.nan)
        ordered, places, scores = self.ranking
        middle = ordered.shape[1] // 2
        median = (ordered[:, middle - 1, None] + ordered[:, middle, None]) / 2
        # Distances from the median fall and then rise, so a merge ranks them in linear time.
        folded = np.empty_like(scores)
        folded.ravel()[places] = _rank(np.abs(ordered - median), merge=True).scores
        return np.fmax(*(_r_hat(each.reshape(self.halves.shape)) for each in (scores, folded)))

    def ess_bulk(self) -> Floats:
        return _ess(self.ranking.scores.reshape(self.halves.shape))

    def ess_tail(self) -> Floats:
        whole = self.halves.size == self.chains.size
        ordered = self.ranking.ordered if whole else np.sort(_pooled(self.chains))
        quantiles = (ordered[:, int(tail * (ordered.shape[1] - 1)), None, None] for tail in _TAILS)
        return np.minimum(*(_ess((self.halves <= each).astype(float)) for each in quantiles))

    def ess_mean(self) -> Floats:
        return _ess(self.halves)

    def mcse_mean(self) -> Floats:
        return self.chains.std(axis=(1, 2), ddof=1) / np.sqrt(self.ess_mean())

    def mcse_sd(self) -> Floats:
        """By the delta method, from the error of the mean squared deviation."""
        squares = (self.chains - self.chains.mean(axis=(1, 2), keepdims=True)) ** 2
        error_of_variance = squares.std(axis=(1, 2)) / np.sqrt(_ess(_halved(squares)))
        return error_of_variance / (2 * np.sqrt(squares.mean(axis=(1, 2))))


def _halved(chains: Floats) -> Floats:
    """Each half of a chain as a chain of its own. An odd chain loses its middle draw."""
    n_elements, n_chains, n_draws = chains.shape
    if n_draws % 2:
        chains = np.delete(chains, n_draws // 2, axis=2)
    return chains.reshape(n_elements, 2 * n_chains, n_draws // 2)


def _pooled(chains: Floats) -> Floats:
    return chains.reshape(len(chains), -1)


class _Ranking(NamedTuple):
    ordered: Floats
    places: NDArray[np.intp]
    """Where each ordered value came from, as an index into the flattened rows."""
    scores: Floats
    """The normal score of each value, in its original place."""


def _rank(rows: Floats, merge: bool = False) -> _Ranking:
    """Rank each row, tied values sharing their mean rank."""
    n_rows, size = rows.shape
    places = np.argsort(rows, kind="stable" if merge else None)
    places += size * np.arange(n_rows)[:, None]
    ordered, table = rows.take(places), _normal_scores(size)

    scores = np.empty_like(rows)
    scores.ravel()[places] = table[::2]
    tied = np.zeros(rows.shape, dtype=bool)  # with the next value
    np.equal(ordered[:, :-1], ordered[:, 1:], out=tied[:, :-1])
    if len(pairs := np.flatnonzero(tied)):
        breaks = np.flatnonzero(np.diff(pairs) > 1)
        first, last = pairs[np.append(0, breaks + 1)], pairs[np.append(breaks, -1)] + 1
        shared = table[first % size + last % size]
        scores.ravel()[places.take(pairs)] = np.repeat(shared, last - first)
        scores.ravel()[places.take(last)] = shared
    return _Ranking(ordered, places, scores)


@functools.lru_cache(maxsize=1)
def _normal_scores(size: int) -> Floats:
    """Blom's scores for the ranks 1, 1.5, 2, ... `size`."""
    return special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _centred(chains: Floats) -> tuple[Floats, Floats]:
    """Deviations from each chain's mean, and the variance of those means."""
    means = chains.mean(axis=2, keepdims=True)
    return chains - means, means.var(axis=(1, 2), ddof=1)


def _r_hat(chains: Floats) -> Floats:
    _, n_chains, n_draws = chains.shape
    deviations, between = _centred(chains)
    within = np.vecdot(deviations, deviations).sum(axis=1) / (n_chains * (n_draws - 1))
    return np.sqrt(between / within + (n_draws - 1) / n_draws)


def _ess(chains: Floats) -> Floats:
    size = chains[0].size
    deviations, between = _centred(chains)
    time, is_cut_short = _autocorrelation_time(_first_lags(deviations), between, chains.shape[2])
    if len(slow := np.flatnonzero(is_cut_short)):
        covariances = _all_lags(deviations[slow])
        time[slow], _ = _autocorrelation_time(covariances, between[slow], chains.shape[2])
    # The floor keeps the estimate stable for strongly antithetic chains.
    ess = size / np.maximum(time, 1 / math.log10(size))
    return np.where((chains == chains[:, :1, :1]).all(axis=(1, 2)), size, ess)


def _first_lags(deviations: Floats) -> Floats:
    """The first autocovariances, averaged over the chains, as plain dot products."""
    n_elements, n_chains, n_draws = deviations.shape
    n_lags = min(_FIRST_LAGS, n_draws)
    padded = np.zeros((n_elements, n_chains, n_draws + n_lags - 1))  # zeros keep the chains apart
    padded[..., :n_draws] = deviations
    shifted = sliding_window_view(_pooled(padded), n_lags, axis=1).swapaxes(1, 2)
    return np.vecdot(shifted[:, :1], shifted) / (n_chains * n_draws)


def _all_lags(deviations: Floats) -> Floats:
    """Every autocovariance, averaged over the chains, by Fourier transform."""
    n_draws = deviations.shape[2]
    padded = 1 << (2 * n_draws - 1).bit_length()
    spectra = np.fft.rfft(deviations, padded)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    return np.fft.irfft(power, padded)[:, :n_draws] / n_draws


def _autocorrelation_time(
    covariances: Floats, between: Floats, n_draws: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Geyer's estimate, and whether the lags ran out before it was complete.

    Correlations are summed in pairs, made never to rise, for as long as they stay positive.
    """
    variance = covariances[:, :1]
    within = variance * n_draws / (n_draws - 1)
    correlations = 1 - (within - covariances) / (variance + between[:, None])
    correlations[:, 0] = 1

    n_pairs = max((correlations.shape[1] - 1) // 2, 1)
    even = correlations[:, : 2 * n_pairs : 2]
    pairs = even + correlations[:, 1 : 2 * n_pairs : 2]
    falling = np.minimum.accumulate(pairs[:, :-1], axis=1)
    n_summed = np.count_nonzero(falling > 0, axis=1)
    end = np.arange(len(pairs)), n_summed
    next_lag = np.where(pairs[end] < 0, np.maximum(even[end], 0), even[end])
    return 2 * np.maximum(falling, 0).sum(axis=1) - 1 + next_lag, n_summed == n_pairs - 1
