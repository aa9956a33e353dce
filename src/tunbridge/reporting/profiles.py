"""A table of what marks out each cluster of a mixture."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tunbridge.data.decoding import decode_column
from tunbridge.data.encoding import encode
from tunbridge.data.schema import Form, Kind
from tunbridge.data.source import read
from tunbridge.data.table import Table
from tunbridge.dist.statistics import ratio
from tunbridge.reporting.grid import Grid
from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import short
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats

if TYPE_CHECKING:
    from tunbridge.densities.mixture import Mixture

_MOST_PROFILED, _MOST_COLUMNS, _MOST_CLUSTERS = 50_000, 30, 12


def assigned(model: Any, X: Any, most: int) -> tuple[Table, Floats]:
    """At most `most` of the rows, and their probabilities: rows by components."""
    require(model, "Mixture")
    source = read(model.sample(most, random_state=0) if X is None else X)
    if not source.n_rows:
        raise InputError("X has no rows.")
    source = source.take(np.random.default_rng(0).permutation(source.n_rows)[:most])
    shares = model.predict_proba(source)
    return encode(source, model.fit_.schema, type(model).__name__).take(slice(None)), shares


def profiles(model: "Mixture", X: Any = None) -> Grid:
    """Columns by clusters, the most telling first: means, commonest labels and words."""
    block, shares = assigned(model, X, _MOST_PROFILED)
    shown = np.sort(np.argsort(-model.weights_, kind="stable")[:_MOST_CLUSTERS])
    shown = shown[shares[:, shown].sum(axis=0) >= 0.5]
    schema, shares, found = block.schema, shares[:, shown], []
    for (form, columns), values in zip(schema.parts, block.parts, strict=True):
        if form in (Form.COUNTS, Form.WORDS):
            names = schema.levels.get(int(columns[0])) or [schema.name(j) for j in columns]
            title = schema.name(columns[0]) if form is Form.WORDS else "counts"
            found.append((0.5, title, _telling_words((values.T @ shares).T, names)))
            continue
        for j, cells in zip(columns.tolist(), values.T, strict=True):
            if not schema.is_unused(j):
                describe = _commonest if form is Form.CODES else _means
                strength, texts = describe(block, j, cells, shares)
                found.append((strength, schema.name(j), texts))
    found.sort(key=lambda row: -row[0])
    rows = [["share", *(f"{weight:.1%}" for weight in model.weights_[shown])]]
    rows += [[short(name, 28), *texts] for _, name, texts in found[:_MOST_COLUMNS]]
    left_out = len(found) > _MOST_COLUMNS or (model.weights_ > 0.001).sum() > _MOST_CLUSTERS
    title = "The largest clusters, by the most telling columns" if left_out else "Clusters"
    return Grid(title, ["", *map(str, shown)], 1, rows)


def _means(block: Table, column: int, cells: Floats, shares: Floats) -> tuple[float, list[str]]:
    seen = ~np.isnan(cells)
    cells, sizes = cells[seen], shares[seen].sum(axis=0)
    means = ratio(cells @ shares[seen], sizes, otherwise=np.nan)
    strength = (
        ratio(np.nansum(sizes * (means - cells.mean()) ** 2), cells.var() * len(cells))
        if len(cells)
        else 0
    )
    kind = block.schema.kinds[column]
    if kind == Kind.DATE:
        return float(strength), [
            str(day)[:10] for day in decode_column(block.schema, column, means)
        ]
    means[np.abs(means) < 1e-6 * np.abs(cells).max(initial=0.0)] = 0.0
    means = np.exp(means) if kind == Kind.LOGNORMAL else means
    return float(strength), [
        f"{mean:,.0f}" if abs(mean) >= 1000 else f"{mean:.4g}" for mean in means
    ]


def _commonest(block: Table, column: int, codes: Any, shares: Floats) -> tuple[float, list[str]]:
    levels = block.schema.levels[column]
    counts = np.array([np.bincount(codes, own, len(levels) + 1)[1:] for own in shares.T])
    chances, overall = (
        ratio(counts, counts.sum(axis=1, keepdims=True)),
        ratio(counts.sum(0), counts.sum()),
    )
    impurity = 1 - overall @ overall  # Goodman and Kruskal's tau is the share of it explained
    strength = ratio(ratio((counts * chances).sum(), counts.sum()) - overall @ overall, impurity)
    texts = [
        f"{short(levels[own.argmax()], 14)} {own.max():.0%}" if own.any() else "" for own in chances
    ]
    return float(strength), texts


def _telling_words(counts: Floats, names: Any) -> list[str]:
    rates, overall = (
        ratio(counts, counts.sum(axis=1, keepdims=True)),
        ratio(counts.sum(0), counts.sum()),
    )
    telling = rates * np.log(ratio(rates, overall).clip(1e-300)) if len(counts) > 1 else rates
    return [" ".join(short(names[i], 10) for i in np.argsort(-own)[:3]) for own in telling]
