"""What the classes of each super-category have in common, and what follows for one more class."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tunbridge.classify.one_shot.grouping import Grouping, most_probable_grouping
from tunbridge.dist.statistics import Moments, ratio
from tunbridge.runtime.kernel import Floats, Ints

ROWS_OF_EXPERIENCE = 3.0
_PRIOR_CLASSES = 2.0  # how many classes the overall spread of means counts for in a group
_LEAST_ROWS, _MOST_ROWS = 4.0, 100.0  # that a group's variances count for in a class
_NO_ROWS = 1e-12


class Outlook(NamedTuple):
    """Classes as members of one super-category. `spreads` are variances or covariance matrices."""

    log_evidence: Floats
    means: Floats
    spreads: Floats
    df: Floats


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Super-categories by the columns that vary. The last stands for one not yet seen.

    A class's mean is normal about `centres` with the variances `between`. Its variances are scaled
    inverse chi-squared about `within`, which count for `prior_rows`.
    """

    names: tuple[Any, ...]
    sizes: Floats
    centres: Floats
    between: Floats
    within: Floats
    prior_rows: float
    correlations: Any
    """Of the rows in a class and of the means in a group, stacked; None for independent columns."""

    @classmethod
    def of(cls, seen: Moments, correlation: Any, groups: Ints | None, names: Any = None) -> Self:
        """From classes' moments, and their pooled correlation. A group of -1 is not known."""
        overall, width = seen.pooled(), seen.mean.shape[1]
        rows = seen.weight.max(axis=1, initial=0.0)
        taught = rows >= min(ROWS_OF_EXPERIENCE, rows.max(), np.sort(rows)[-2:][0])
        if groups is not None and (taught & (groups >= 0)).any():
            taught &= groups >= 0
        else:
            groups = None
        spare, spread = np.maximum(seen.weight - 1, 0.0), ratio(overall.scatter, overall.weight)
        pooled = (seen.scatter.sum(axis=0) + spread / 2) / (spare.sum(axis=0) + 1)
        variances = (seen.scatter + pooled) / (spare + 1)
        means = np.where(seen.weight > 0, seen.mean, overall.mean)[taught]
        traits = np.hstack([means, np.log(variances[taught])])
        if groups is None:
            found = most_probable_grouping(traits)
            order = np.argsort(-np.bincount(found.groups), kind="stable")
            found, names = Grouping.of(traits, np.argsort(order)[found.groups]), range(len(order))
        else:
            found = Grouping.of(traits, groups[taught])
            names = [names[k] for k in np.unique(groups[taught])]

        sizes, misses = np.bincount(found.groups), means - found.centres[found.groups, :width]
        everywhere = (means.var(axis=0) * len(means) + spread) / (len(means) + 1)
        usual = (found.within[:width] * len(means) + spread) / (len(means) + 1)
        scatter = (found.groups == np.arange(len(sizes))[:, None]) @ misses**2
        between = (scatter + _PRIOR_CLASSES * usual) / (sizes[:, None] + _PRIOR_CLASSES)
        unsure = found.within[width:].mean()  # the variance of a log variance is 2 over its rows
        within = np.exp(found.centres[:, width:] + found.within[width:] / 2)
        correlations = None
        if correlation is not None:
            of_means = misses.T @ misses / len(misses)
            correlations = np.array([_shrunk(own, len(means)) for own in (correlation, of_means)])
        return cls(
            tuple(names),
            np.append(sizes, 1.0),
            np.vstack([found.centres[:, :width], means.mean(axis=0)]),
            np.vstack([between + found.doubts[:, :width], everywhere]),
            np.vstack([within, variances[taught].mean(axis=0)]),
            float(np.clip(2 / max(unsure, 1e-9), _LEAST_ROWS, _MOST_ROWS)),
            correlations,
        )

    def outlook(self, seen: Moments, group: int) -> Outlook:
        """Student-t predictives, with each class's variances at their estimate for its mean."""
        spare, prior = np.maximum(seen.weight - 1, 0.0), self.prior_rows * self.within[group]
        df = self.prior_rows + spare
        variances = (seen.scatter + prior) / df
        # Less the terms that all groups share.
        log_evidence = (self.prior_rows * np.log(prior) - df * np.log(variances)).sum(axis=1) / 2
        noise, between = variances / np.maximum(seen.weight, _NO_ROWS), self.between[group]
        misses = np.where(seen.weight > 0, seen.mean - self.centres[group], 0.0)
        if self.correlations is None:
            both = between + noise
            log_evidence -= ((misses**2 / both + np.log(both)) * (seen.weight > 0)).sum(axis=1) / 2
            means = self.centres[group] + misses * between / both
            return Outlook(log_evidence, means, variances + noise * between / both, df)

        observed = np.where(seen.weight > 0, noise, 0.0)
        unseen = np.where(seen.weight > 0, 0.0, self.between[-1] / _NO_ROWS)
        between = _covariances(between, self.correlations[1])
        both = between + _covariances(observed, self.correlations[0])
        both += unseen[:, :, None] * np.eye(len(between))
        precisions = np.linalg.inv(both)
        pulls = (precisions @ misses[:, :, None])[:, :, 0]
        log_evidence -= ((misses * pulls).sum(axis=1) + np.linalg.slogdet(both).logabsdet) / 2
        spreads = (
            _covariances(variances, self.correlations[0]) + between - between @ precisions @ between
        )
        return Outlook(log_evidence, self.centres[group] + pulls @ between, spreads, df)


def _covariances(variances: Floats, correlation: Floats) -> Floats:
    scales = np.sqrt(variances)
    return scales[..., :, None] * correlation * scales[..., None, :]


def _shrunk(covariance: Floats, n_classes: int) -> Floats:
    """Correlations differ from class to class, so it takes many classes to trust them."""
    width = len(covariance)
    trust = n_classes / (n_classes + width / 2)
    correlation = trust * _covariances(ratio(1.0, np.diag(covariance)), covariance)
    np.fill_diagonal(correlation, 1.0)
    return correlation
