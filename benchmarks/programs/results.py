"""The figures that are kept of each trial, and the file of JSON lines that holds them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import quality
from problems import PROBLEMS
from trial import Ending, Trial


@dataclass(frozen=True)
class Figures:
    """Speeds are medians over the seeds, and measures of quality are those of the worst seed."""

    seeds: int
    ess_per_second: float
    ess: float
    sampling_seconds: float
    first_call_seconds: float
    later_call_seconds: float | None
    peak_megabytes: float
    divergences: int
    rhat: float
    error: float | None


@dataclass(frozen=True)
class Result:
    problem: str
    contender: str
    ending: Ending
    limit: float
    compile_seconds: float | None
    figures: Figures | None  # if any fit finished

    @property
    def timed_out_in_first_fit(self) -> bool:
        return self.ending == "timed out" and self.compile_seconds is not None and not self.figures


def summarise(problem: str, contender: str, limit: float, trial: Trial) -> Result:
    figures = _figures(trial, PROBLEMS[problem].reference()) if trial.fits else None
    return Result(problem, contender, trial.ending, limit, trial.compile_seconds, figures)


def _figures(trial: Trial, reference: dict[str, dict[str, float]]) -> Figures:
    # The first fit may pay for lazy set-up, so it counts only if it was too slow to repeat.
    fits = trial.fits[1:] or trial.fits
    ess = [quality.least_bulk_ess(fit.draws) for fit in fits]
    first_wall, *later_walls = trial.wall_seconds
    return Figures(
        seeds=len(fits),
        ess_per_second=median(size / fit.seconds for size, fit in zip(ess, fits, strict=True)),
        ess=median(ess),
        sampling_seconds=median(fit.seconds for fit in fits),
        first_call_seconds=trial.compile_seconds + first_wall,
        later_call_seconds=median(later_walls) if later_walls else None,
        peak_megabytes=trial.peak_megabytes,
        divergences=max(fit.divergences for fit in fits),
        rhat=max(quality.worst_rhat(fit.draws) for fit in fits),
        error=max(quality.worst_error(fit.draws, reference) for fit in fits) if reference else None,
    )


def append(path: Path, result: Result) -> None:
    with path.open("a") as file:
        print(json.dumps(asdict(result)), file=file)


def latest(path: Path) -> dict[str, dict[str, Result]]:
    """The last result in `path` for each problem and contender."""
    results: dict[str, dict[str, Result]] = {}
    for line in path.read_text().splitlines():
        fields = json.loads(line)
        figures = fields.pop("figures")
        result = Result(**fields, figures=figures and Figures(**figures))
        results.setdefault(result.problem, {})[result.contender] = result
    return results
