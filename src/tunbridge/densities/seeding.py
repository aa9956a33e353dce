"""Where mixtures start: a sample of rows in a standard order, and k-means++ on it.

Random choices are made along that order, and distances are in each column's own units, so a fit
depends on neither the order of rows and columns nor their units.
"""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from tunbridge.data.schema import Form, Part, Schema
from tunbridge.data.table import Table
from tunbridge.densities.factors.base import Rules
from tunbridge.densities.factors.bins import bin_edges
from tunbridge.densities.product import ProductFamily
from tunbridge.densities.training import Training
from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import Counts, Moments, ratio
from tunbridge.runtime.kernel import Floats, Ints, Longs
from tunbridge.runtime.threads import for_each

_MOST_INDICATORS = 256  # the commonest levels or words; the rest hardly move a distance
_N_BINS = 32
_FARTHEST = 1e3
_MOST_POINTS = 4096
_LLOYD_STEPS = 10
_MOST_SENT = 2**22


def standard_sample(training: Training, most: int) -> NDArray[np.intp]:
    """About `most` rows, by group and then in an order that depends only on their contents.

    Groups keep their share of the sample, but small ones are kept whole.
    """
    order, sizes = _standard_order(training)
    if len(order) <= most:
        return order
    whole = training.group_sizes
    quotas = np.minimum(sizes, np.maximum(whole * most // whole.sum(), most // len(sizes) + 1))
    evenly = [
        end - size + (2 * np.arange(quota) + 1) * size // (2 * max(quota, 1))
        for end, size, quota in zip(np.cumsum(sizes), sizes, quotas, strict=True)
    ]
    return order[np.concatenate(evenly)]


def _standard_order(training: Training) -> tuple[Longs, Longs]:
    """The rows, and how many each group has. Very many that are in partitions are thinned.

    Group, fingerprint and row share one integer, so that sorting needs no second array.
    """
    n_rows, n_groups, fingerprint = training.table.n_rows, training.n_groups, fingerprints(training)
    row_bits = n_rows.bit_length()
    print_bits = min(63 - row_bits - n_groups.bit_length(), 50)
    group_starts = np.arange(n_groups + 1) << (print_bits + row_bits)
    strides = 1 + training.group_sizes * n_groups // _MOST_SENT * (n_rows > _MOST_SENT)

    def keys_of(part: Training, first: int) -> Longs:
        keys = np.empty(part.table.n_rows, np.int64)

        def pack(rows: slice) -> None:
            place = (0.5 + np.arctan(fingerprint(part.table.take(rows))) / 4) * 2**print_bits
            leading = part.labels[rows].astype(np.int64) << print_bits | place.astype(np.int64)
            keys[rows] = leading << row_bits | np.arange(first + rows.start, first + rows.stop)

        for_each(pack, part.table.spans(16))
        keys.sort()
        if len(keys) == n_rows:
            return keys
        groups = np.split(keys, keys.searchsorted(group_starts[1:-1]))
        return np.concatenate([own[::stride] for own, stride in zip(groups, strides, strict=True)])

    keys, *others = training.each_part(keys_of)
    keys = np.sort(np.concatenate([keys, *others])) if others else keys
    sizes = np.diff(keys.searchsorted(group_starts))
    keys &= (1 << row_bits) - 1
    return keys, sizes


def fingerprints(training: Training) -> Callable[[Table], Floats]:
    """One number a row, smooth in its cells and blind to the columns' order and units."""
    schema = training.table.schema
    family = ProductFamily(schema, Rules.checked("diag", None))
    statistics = family.start(training.pooled(), np.random.default_rng(0))
    terms = [
        _fingerprint_terms(schema, part, summary, statistics.weight[0])
        for part, summary in zip(schema.parts, statistics.parts, strict=True)
    ]

    def of_block(block: Table) -> Floats:
        prints = np.zeros(block.n_rows)
        for part, values, (centre, scale) in zip(schema.parts, block.parts, terms, strict=True):
            if part.form is Form.CODES:
                prints += scale[np.where(values, values + centre, 0)].sum(axis=1)
            elif centre is None:
                prints += values @ scale
            else:
                shifts = values - centre
                shifts[np.isnan(shifts)] = 0.0
                prints += shifts @ scale
        return prints

    return of_block


def _fingerprint_terms(
    schema: Schema, part: Part, summary: Any, weight: float
) -> tuple[Any, Floats]:
    if isinstance(summary, Moments):
        return summary.mean[0], np.sqrt(ratio(summary.weight[0], summary.scatter[0]))
    angles = 1e4 * summary.counts[0] / weight
    if part.form is not Form.CODES:
        return None, np.sin(angles)
    # Levels that are equally common, as in a designed experiment, are told apart by name.
    salts = [
        zlib.crc32(f"{schema.names and schema.names[j]} {code}".encode())
        for j in part.columns.tolist()
        for code in range(len(schema.levels[j]))
    ]
    return schema.level_starts[:-1], np.append(0.0, np.sin(angles + np.array(salts) % 10007))


def as_points(block: Table, weights: Floats) -> Floats:
    """Rows as points for k-means. A missing cell sits in the middle of its column."""
    everyone = Labels.together(weights)
    coordinates = [np.zeros((block.n_rows, 0))]
    for part, values in zip(block.schema.parts, block.parts, strict=True):
        if part.form in (Form.REALS, Form.TALLIES):
            values = np.sqrt(values) if part.form is Form.TALLIES else values
            coordinates.append(_in_local_units(values, weights))
        elif part.form is Form.CODES:
            starts = block.schema.level_starts
            slots = _commonest(Counts.of_codes(values, starts, everyone))
            columns = np.searchsorted(starts, slots, side="right") - 1
            coordinates.append(values[:, columns] == slots - starts[columns] + 1)
        else:
            counts = values[:, _commonest(Counts.of_vectors(values, everyone))]
            counts = counts.toarray() if scipy.sparse.issparse(counts) else counts
            coordinates.append(np.sqrt(ratio(counts, counts.sum(axis=1, keepdims=True))))
    return np.hstack(coordinates)


def local_scales(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and the standard deviation of a normal with its entropy, or else 0.

    Unlike the column's own deviation, that is not stretched by an outlier or by the gaps between
    clusters, so a column that separates clusters keeps its say beside columns of noise.
    """
    middles, scales = np.zeros((2, values.shape[1]))
    for j, edges in enumerate(bin_edges(values, weights, _N_BINS)):
        edges, observed = edges[edges < np.inf], ~np.isnan(values[:, j])
        if len(edges) > 1:
            mass = np.bincount(np.searchsorted(edges[1:-1], values[observed, j]), weights[observed])
            mass = mass / mass.sum()
            middles[j] = edges[1:][np.searchsorted(np.cumsum(mass), 0.4999)]
            scales[j] = np.exp(mass @ np.log(np.diff(edges) / mass)) / np.sqrt(2 * np.pi * np.e)
    return middles, scales


def _in_local_units(values: Floats, weights: Floats) -> Floats:
    middles, scales = local_scales(values, weights)
    return np.nan_to_num(ratio(values - middles, scales)).clip(-_FARTHEST, _FARTHEST)


def _commonest(summary: Counts) -> NDArray[np.intp]:
    return np.argsort(-summary.counts[0], kind="stable")[:_MOST_INDICATORS]


def k_means(points: Floats, weights: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    """Each point's cluster. The centres come from evenly spaced points, if there are many."""
    if n_clusters == 1 or not len(points):
        return np.zeros(len(points), np.int32)
    step = -(-len(points) // max(_MOST_POINTS, 32 * n_clusters))
    centres = _centres(np.ascontiguousarray(points[::step]), weights[::step], n_clusters, rng)
    return _first_least(_distances(centres, points)).astype(np.int32)


def _distances(centres: Floats, points: Floats) -> Floats:
    """Squared distances, centres by points, less each point's own squared length."""
    gaps = (-2 * centres) @ points.T
    gaps += np.einsum("ij,ij->i", centres, centres)[:, None]
    return gaps


def _centres(points: Floats, weights: Floats, n_clusters: int, rng: np.random.Generator) -> Floats:
    """Greedy k-means++, then a few Lloyd steps."""
    squares = np.einsum("ij,ij->i", points, points)

    def draw(mass: Floats, count: int) -> NDArray[np.intp]:
        cumulative = np.cumsum(mass)
        return np.searchsorted(cumulative[:-1], rng.random(count) * cumulative[-1], side="right")

    seeds = [draw(weights, 1)[0]]
    nearest = _distances(points[seeds], points)[0] + squares
    for _ in range(n_clusters - 1):
        candidates = draw(weights * np.maximum(nearest, 0.0), 2 + int(np.log(n_clusters)))
        outcomes = np.minimum(_distances(points[candidates], points) + squares, nearest)
        best = _first_least((outcomes @ weights)[:, None] / weights.sum())[0]
        seeds.append(candidates[best])
        nearest = outcomes[best]

    centres, clusters = points[seeds], np.full(len(points), -1)
    for _ in range(_LLOYD_STEPS):
        previous, clusters = clusters, _first_least(_distances(centres, points))
        if np.array_equal(previous, clusters):
            break
        shares = (clusters == np.arange(n_clusters)[:, None]) * weights
        centres = ratio(shares @ points, shares.sum(axis=1, keepdims=True), otherwise=centres)
    return centres


def _first_least(values: Floats) -> NDArray[np.intp]:
    """Along the first axis. Ties, common among whole numbers, are not left to rounding."""
    return (values <= values.min(axis=0) + 1e-9).argmax(axis=0)
