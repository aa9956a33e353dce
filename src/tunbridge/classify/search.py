"""`density="auto"`: choosing the shape, size and shrinkage of class densities on held-out rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tunbridge.classify.calibration import Calibration
from tunbridge.classify.evidence import MOST_DEPENDENT_COLUMNS
from tunbridge.classify.holdout import Holdout, Verdict
from tunbridge.data.kinds import ColumnKinds
from tunbridge.data.schema import Form
from tunbridge.densities.base import Density
from tunbridge.densities.factors.base import PseudoCount
from tunbridge.densities.family import Fit
from tunbridge.densities.mixture import Mixture
from tunbridge.densities.seeding import standard_sample
from tunbridge.densities.tabular import Histogram, Independent, Mixed
from tunbridge.densities.training import Training
from tunbridge.densities.unlabelled import PartlyLabelled
from tunbridge.runtime.errors import FitWarning, warn
from tunbridge.runtime.kernel import Ints
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.threads import single_threaded_blas

LEAST_OBSERVATIONS = 10
_UNLABELLED_TO_JUDGE = 4000
_EM_STEPS = 8  # further steps fit the density better, but not the boundaries
_MOST_PARAMETERS = 2**24
_MOST_WORK = 5e9  # multiplications in one pass over the rows
_SIZES = (1, 2, 4, 8, 16, 32, 64)
_PSEUDO_ROWS = (None, 0.25, 1, 4, 16)  # a column of the covariance; None is the automatic prior
_PSEUDO_COUNTS = (0.0125, 0.05, 0.2, 0.8, 3.2, 12.8, 51.2, 204.8)
_HEAVY_COUNT_PRIOR = 5
_GROWTH = 8  # a coarse step, because a few components often do worse than one or many
_LUCK = 2.0  # nats, over all the held-out rows
_WORTH_GROWING = 1.3, 1.05  # times the best loss: for a single density, and for a mixture


class Candidate(NamedTuple):
    shape: str  # of the numeric columns: a covariance, or "histogram"
    size: int = 1
    gaussian_prior: int = 2  # places on the ladders of pseudo-rows and pseudo-counts
    count_prior: int = 2
    unlabelled_weight: float = 0.0


class Choice(NamedTuple):
    density: Density
    fit: Fit
    """To the labelled rows."""
    calibration: Calibration | None
    unlabelled_weight: float


def choose_density(
    training: Training,
    unlabelled: Training | None,
    given: Density | None,
    columns: ColumnKinds,
    groups: Ints | None,
    seed: int,
    progress: bool,
) -> Choice:
    """The best density found, unless one is given, and the weight of unlabelled rows."""
    with single_threaded_blas(), progress_bar("Comparing models", None, progress) as step_done:
        holdout = Holdout.of(training, groups, np.random.default_rng(seed))
        one_class = np.count_nonzero(training.group_weights) < 2
        if one_class or holdout.n_observations < LEAST_OBSERVATIONS or not holdout.folds:
            if groups is not None and not one_class and not holdout.folds and given is None:
                warn(
                    FitWarning(
                        "Each class is in one group only, so nothing could be held out and "
                        "the probabilities are not calibrated. Leave groups out."
                    )
                )
            density = given or Independent(columns)
            return Choice(density, density.learn(training), None, 1.0)
        search = _Search(holdout, given, columns, seed, step_done)
        best = search.run() if given is None else Candidate("given")
        if unlabelled is not None:
            best = search.with_unlabelled(best, unlabelled)
        density = search.density(best)
        fit = density.learn(holdout.everything)
        calibration = search.judge(best).calibration if given is None else None
        return Choice(density, fit, calibration, best.unlabelled_weight)


class _Search:
    """Greedy: grow each promising shape, then settle the winner's size and priors."""

    def __init__(
        self,
        holdout: Holdout,
        given: Density | None,
        columns: ColumnKinds,
        seed: int,
        step_done: Callable[[], None],
    ) -> None:
        self._holdout, self._given, self._columns = holdout, given, columns
        self._seed, self._step_done = seed, step_done
        self._verdicts: dict[Candidate, Verdict] = {}
        self._weights = holdout.held_out_weights
        self._unlabelled: Training | None = None

        # Constant columns are left out of the counts, so that they change no setting.
        table = holdout.folds[0].kept.table
        schema, reals = table.schema, table.part(Form.REALS)
        varying = () if reals is None else np.fmin.reduce(reals) < np.fmax.reduce(reals)
        self._n_reals = int(np.sum(varying))
        self._has_gaps = reals is not None and bool(np.isnan(reals[:, varying]).any())
        self._n_counts = len(schema.columns_of(*Form.COUNTS.value))
        self._n_outcomes = self._n_counts + sum(max(len(v) - 1, 0) for v in schema.levels.values())

    def run(self) -> Candidate:
        simplest = Candidate("diag", gaussian_prior=0)
        others = [Candidate("histogram")] if self._n_reals else []
        if self._n_reals > 1:
            others += [Candidate("tied"), Candidate("full"), Candidate("full", gaussian_prior=0)]
        growing = [simplest, *filter(self._affordable, others)]
        best = self._best(simplest, growing)
        if self._n_outcomes:  # labels that are mostly noise would lead the growth astray
            lead, error = self._lead(heavy := best._replace(count_prior=_HEAVY_COUNT_PRIOR), best)
            if lead > 2 * error:
                best, growing = heavy, [c._replace(count_prior=heavy.count_prior) for c in growing]
        while growing:
            growing = [larger for c in self._promising(growing, best) for larger in self._grown(c)]
            best = self._best(best, growing)

        best = self._climb(best, "size", _SIZES)
        if self._n_reals and best.shape != "histogram":
            best = self._climb(best, "gaussian_prior", range(len(_PSEUDO_ROWS)))
        if self._n_outcomes or best.shape == "histogram":
            best = self._climb(best, "count_prior", range(len(_PSEUDO_COUNTS)))
        return best

    def with_unlabelled(self, best: Candidate, unlabelled: Training) -> Candidate:
        """Unlabelled rows help a model that is nearly true, and can ruin one that is not."""
        sample = unlabelled.take(standard_sample(unlabelled, _UNLABELLED_TO_JUDGE))
        restored = unlabelled.weights.sum() / sample.weights.sum()
        self._unlabelled = replace(sample, weights=sample.weights * restored)
        shapes = [best]
        if self._n_reals > 1 and self._given is None:
            others = (best._replace(shape=s, size=1, gaussian_prior=0) for s in ("tied", "full"))
            shapes += filter(self._affordable, others)
        even = _rounded(self._holdout.everything.weights.sum() / unlabelled.weights.sum())
        weights = [1.0, even] if even < 0.5 else [1.0]
        tried = [shape._replace(unlabelled_weight=w) for shape in shapes for w in weights]
        return min([*tried, best], key=lambda candidate: self.judge(candidate).loss)

    def _grown(self, candidate: Candidate) -> list[Candidate]:
        """The next size to try, if any: one step up, or from a single density as far as it goes."""
        factors = [_GROWTH] if candidate.size > 1 else [s for s in _SIZES[::-1] if 1 < s <= _GROWTH]
        larger = (candidate._replace(size=factor * candidate.size) for factor in factors)
        return list(filter(self._affordable, larger))[:1]

    def _promising(self, candidates: list[Candidate], best: Candidate) -> list[Candidate]:
        """The two leading shapes, unless they lag far behind or growing has stopped helping."""
        leaders: dict[str, Candidate] = {}
        for candidate in sorted(candidates, key=lambda c: self.judge(c).loss):
            loss = self.judge(candidate).loss
            smaller = self.judge(candidate._replace(size=max(candidate.size // _GROWTH, 1))).loss
            lead, error = self._lead(candidate, best)
            improving = loss <= smaller or (
                lead > -2 * error and candidate.size <= _GROWTH * best.size
            )
            if improving and loss <= _WORTH_GROWING[candidate.size > 1] * self.judge(best).loss:
                leaders.setdefault(candidate.shape, candidate)
        return list(leaders.values())[:2]

    def density(self, candidate: Candidate) -> Density:
        if self._given is not None:
            return self._given
        unit, rows = self._holdout.unit, _PSEUDO_ROWS[candidate.gaussian_prior]
        prior: dict[str, PseudoCount] = {}
        if self._n_reals and rows and candidate.shape != "histogram":
            prior["gaussian"] = _rounded(
                unit * rows * (1 if candidate.shape == "diag" else self._n_reals)
            )
        if self._n_outcomes or candidate.shape == "histogram":
            count = _rounded(unit * _PSEUDO_COUNTS[candidate.count_prior])
            prior |= {"categorical": count, "multinomial": count}

        component: Density
        if candidate.shape == "diag":
            component = Independent(self._columns, prior or "auto")
        elif candidate.shape == "histogram":
            component = Histogram(columns=self._columns, prior=prior)
        else:
            component = Mixed(candidate.shape, self._columns, prior or "auto")
        # With missing cells even one correlated Gaussian needs EM, and as few steps will do.
        if candidate.size == 1 and not (self._has_gaps and candidate.shape in ("tied", "full")):
            return component
        return Mixture(
            candidate.size,
            component,
            max_iter=_EM_STEPS,
            tol=0,
            n_init=1,
            random_state=self._seed or None,
        )

    def judge(self, candidate: Candidate) -> Verdict:
        """Fit each fold, and take the log loss of the held-out rows after calibration."""
        if candidate not in self._verdicts:
            fits = (self._learned(candidate, fold.kept) for fold in self._holdout.folds)
            scores = self._holdout.scores(fit.components for fit in fits)
            self._verdicts[candidate] = self._holdout.verdict(scores)
            self._step_done()
        return self._verdicts[candidate]

    def _learned(self, candidate: Candidate, kept: Training) -> Fit:
        fit = self.density(candidate).learn(kept)
        if self._unlabelled is None or not candidate.unlabelled_weight:
            return fit
        rows = PartlyLabelled(kept, self._unlabelled).discounted(candidate.unlabelled_weight)
        return rows.refined(fit)[0]

    def _lead(self, challenger: Candidate, holder: Candidate) -> tuple[float, float]:
        """How much lower the challenger's loss is, and the standard error of that."""
        gains = self.judge(holder).losses - self.judge(challenger).losses
        lead = np.average(gains, weights=self._weights)
        variance = np.average((gains - lead) ** 2, weights=self._weights)
        return float(lead), float(np.sqrt(variance / self._weights.sum()))

    def _best(self, holder: Candidate, challengers: Iterable[Candidate]) -> Candidate:
        """A challenger has to lead by more than luck; a larger one, by a standard error too."""
        for challenger in challengers:
            lead, error = self._lead(challenger, holder)
            luck = min(_LUCK / self._weights.sum(), self.judge(holder).loss / 4)
            if lead > max(luck, 1e-4, error if challenger.size > holder.size else 0.0):
                holder = challenger
        return holder

    def _climb(self, start: Candidate, setting: str, ladder: Sequence[Any]) -> Candidate:
        """Move one setting up its ladder while that helps, or else down."""
        best, place = start, ladder.index(getattr(start, setting))
        for rungs in (ladder[place + 1 :], ladder[:place][::-1]):
            for rung in rungs:
                challenger = best._replace(**{setting: rung})
                if not self._affordable(challenger) or self._best(best, [challenger]) == best:
                    break
                best = challenger
            if best != start:
                break
        return best

    def _affordable(self, candidate: Candidate) -> bool:
        """Whether there are rows enough to learn the candidate, and time and memory enough."""
        kept = self._holdout.folds[0].kept
        n_classes = int(np.count_nonzero(kept.group_weights))
        width = self._n_reals**2 if candidate.shape in ("tied", "full") else 16 * self._n_reals
        if candidate.size * n_classes * (width + self._n_outcomes) > _MOST_PARAMETERS:
            return False
        rows_a_class = kept.weights.sum() / self._holdout.unit / n_classes
        rows_a_component = max(self._n_reals, 8) if candidate.shape == "full" else 5
        n_covariances = {"tied": 1, "full": candidate.size * n_classes}.get(candidate.shape, 0)
        if n_covariances and (
            n_covariances * self._n_reals**3 > _MOST_WORK * min(1, rows_a_class / 500)
            or (candidate.shape == "full" and rows_a_class < self._n_reals / 4)
        ):
            return False
        most = min(_SIZES[-1], rows_a_class / rows_a_component, kept.group_sizes.max())
        return candidate.size == 1 or (
            candidate.size <= most
            and candidate.size * kept.table.n_rows * width <= _MOST_WORK
            and self._n_counts <= MOST_DEPENDENT_COLUMNS  # or `explain` would refuse the mixture
        )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
