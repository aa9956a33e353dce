"""How surprising a row is to each class, and to the class of everything else."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from tunbridge.data.schema import Form
from tunbridge.data.sequences import Sequences, sums_within
from tunbridge.data.table import Table
from tunbridge.data.words import Texts
from tunbridge.densities.factors.discrete import Multinomials
from tunbridge.densities.family import Components, Fit
from tunbridge.dist.membership import Labels
from tunbridge.dist.statistics import Moments, ratio
from tunbridge.runtime.kernel import Floats, Ints

_DRAWS, _DRAWS_FOR_GAPS = 4096, 256
_COUNTED = (Form.COUNTS, Form.WORDS)


def novelties(table: Table) -> Floats:
    """Rows by 2: how many labels, and how many words, were left out for being new to the model."""
    found, source = np.zeros((table.n_rows, 2)), table.source
    for (form, columns), values in zip(table.schema.parts, table.parts, strict=True):
        if source is not None and form is Form.CODES:
            found[:, 0] = table.schema.lookups[form].unseen_cells(source, values).sum(axis=1)
        elif source is not None and form is Form.WORDS:
            found[:, 1] += Texts(source, int(columns[0])).lengths() - values.sum(axis=1)
    return found


def _steps(block: Table) -> Table:
    return block.steps if isinstance(block, Sequences) else block


def _by_row(block: Table, by_step: Floats) -> Floats:
    return sums_within(block.bounds, by_step) if isinstance(block, Sequences) else by_step


def _parts(block: Table) -> Iterator[tuple[Form, Any]]:
    return zip((part.form for part in block.schema.parts), block.parts, strict=True)


def _gaps(form: Form, values: Any) -> NDArray[np.bool_]:
    return values == 0 if form is Form.CODES else np.isnan(values)


def lengths(block: Table) -> Floats:
    """How much there is in each row that may vary in amount: words, counts, a sequence's cells."""
    found = np.zeros(_steps(block).n_rows)
    for form, values in _parts(block):
        if form in _COUNTED:
            found += values.sum(axis=1)
        elif isinstance(block, Sequences):
            found += (~_gaps(form, values)).sum(axis=1)
    return _by_row(block, found)


def _log_densities(components: Components, block: Table) -> Floats:
    """Classes by rows. Words count in their order, so that each adds about as much as the last."""
    uncounted = [
        scipy.sparse.csr_array(values.shape) if form in _COUNTED else values
        for form, values in _parts(block)
    ]
    found = components.score(block) + components.log_base(block.with_parts(uncounted))
    return np.fmax(found, -1e100)


@dataclass(frozen=True, eq=False)
class Surprise:
    fit: Fit
    class_counts: Floats

    def __call__(self, block: Table, novel: Floats, components: Components | None = None) -> Floats:
        """Classes by rows: minus the log density, with each gap as surprising as an average cell.

        Otherwise a gap would make a row look more or less unusual, as the column's units had it.
        """
        found = -self.of_classes(block, novel, components or self.fit.components)
        for place, (form, values) in enumerate(_parts(block)):
            if form not in _COUNTED and not isinstance(block, Sequences):
                gaps = _gaps(form, values)
                for j in np.flatnonzero(gaps.any(axis=0)).tolist():
                    found += gaps[:, j] * self._average_cell(place, j)
        return found

    def of_classes(self, block: Table, novel: Floats, components: Components) -> Floats:
        """Log densities in which each new label or word has one chance in all those seen."""
        n_words = novel[:, 1].copy()
        inner = getattr(components.innermost, "rest", components.innermost)
        for factor, values in zip(
            getattr(inner, "factors", ())[::-1], block.parts[::-1], strict=False
        ):
            if isinstance(factor, Multinomials):
                n_words += _by_row(block, values @ (1.0 * ~factor.probabilities.any(axis=0)))
        unlikely = novel[:, 0] * np.log1p(self.class_counts.sum())
        if n_words.any():
            unlikely += n_words * np.log1p(self.class_counts.sum() * self._usual_length)
        return _log_densities(components, block) - unlikely

    @cached_property
    def _usual_length(self) -> float:
        return max(float(lengths(self._examples[1]).mean()), 1.0)

    def typical(self, slope: float, k: int) -> float:
        """The median surprise of a class at its own draws."""
        drawn = self._drawn(np.full(_DRAWS_FOR_GAPS, k, np.int32))
        return float(np.median(self(drawn, novelties(drawn))[k] - slope * lengths(drawn)))

    def _drawn(self, which: Ints) -> Table:
        rng = np.random.default_rng(0)
        return self.fit.components.sample(self.fit.schema, which, rng).take(slice(None))

    def _classes(self, count: int) -> Ints:
        """As many of each as its share."""
        ends = np.cumsum(self.class_counts) / self.class_counts.sum()
        return np.searchsorted(ends, (np.arange(count) + 0.5) / count).astype(np.int32)

    @cached_property
    def _examples(self) -> tuple[Ints, Table, Floats, dict[tuple[int, int], float]]:
        which = self._classes(_DRAWS_FOR_GAPS)
        drawn = self._drawn(which)
        return which, drawn, _log_densities(self.fit.components, drawn), {}

    def _average_cell(self, place: int, j: int) -> float:
        """A column's entropy given the class and the other columns."""
        which, drawn, whole, known = self._examples
        if (place, j) not in known:
            parts = list(drawn.parts)
            parts[place] = parts[place].copy()
            parts[place][:, j] = 0 if drawn.schema.parts[place].form is Form.CODES else np.nan
            gains = _log_densities(self.fit.components, drawn.with_parts(parts)) - whole
            known[place, j] = float(gains[which, np.arange(len(which))].mean())
        return known[place, j]

    @cached_property
    def _overall(self) -> dict[Form, Moments]:
        """The moments of the numeric columns over all classes."""
        family, forms = self.fit.family, [part.form for part in self.fit.schema.parts]
        known = family and family.moments(self.fit.statistics)
        found = {Form.REALS: known.pooled()} if known else {}
        if unknown := {Form.REALS, Form.TALLIES}.intersection(forms) - found.keys():
            drawn = _steps(self._drawn(self._classes(_DRAWS)))
            everyone = Labels.together(np.ones(drawn.n_rows))
            found |= {form: Moments.of(drawn.part(form), everyone).pooled() for form in unknown}
        return found

    def of_outsiders(self, block: Table, novel: Floats) -> Floats:
        """Each row's log density under a class that expects little, on the scale of `of_classes`.

        It has Cauchy numbers with the overall mean and standard deviation,
        geometric counts, and labels and words that are all alike.
        """
        found, sizes = np.zeros(_steps(block).n_rows), np.diff(block.schema.level_starts).clip(1)
        for form, values in _parts(block):
            if form is Form.REALS:
                found += _log_broad_density(values, self._overall[form])
            elif form is Form.TALLIES:
                mean = self._overall[form].mean + 1
                found += np.nansum(xlogy(values, mean) - (values + 1) * np.log1p(mean), axis=1)
            elif form is Form.CODES:
                found -= (values > 0) @ np.log(sizes)
            else:
                found -= values.sum(axis=1) * np.log(max(values.shape[1], 1))
        n_words = sum(values.shape[1] for form, values in _parts(block) if form in _COUNTED)
        of_novel = np.log1p([sizes.mean() if sizes.size else 0, n_words])
        return _by_row(block, found + _steps(block).log_jacobian()) - novel @ of_novel


def _log_broad_density(values: Floats, overall: Moments) -> Floats:
    """Half independent Cauchy columns, for one wild cell; half jointly Cauchy, for a wild row."""
    varying = overall.varying
    scales = np.sqrt(ratio(overall.scatter, overall.weight))[varying]
    z = ((values[:, varying] - overall.mean[varying]) / scales).clip(-1e100, 1e100)
    seen, squares = ~np.isnan(z), np.nan_to_num(z) ** 2
    halves = (seen.sum(axis=1) + 1) / 2
    apart = -np.log1p(squares).sum(axis=1) - seen.sum(axis=1) * np.log(np.pi)
    together = gammaln(halves) - halves * (np.log(np.pi) + np.log1p(squares.sum(axis=1)))
    return np.logaddexp(apart, together) - np.log(2) - seen @ np.log(scales)
