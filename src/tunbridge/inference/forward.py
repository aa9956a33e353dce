"""Running a program forwards: from the prior, from posterior draws, and to score its data."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tunbridge.dist.arrays import Array
from tunbridge.inference.job import survey_or_none
from tunbridge.inference.rerunning import HasNewRows, begins_with, predicted_untraced, rerun
from tunbridge.posterior.origin import Draws
from tunbridge.programs.program import Program
from tunbridge.programs.replay import Known, Replay, finished, known_values
from tunbridge.programs.sites import Site, missing_name
from tunbridge.programs.survey import Survey
from tunbridge.programs.traced import fields_of
from tunbridge.programs.untraced import stacked
from tunbridge.runtime.errors import InputError, quoted
from tunbridge.runtime.kernel import Floats
from tunbridge.runtime.settings import Seed, generator, whole_number


def simulate(
    program: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    draws: int = 1000,
    random_state: Seed = None,
) -> Draws:
    """Draw every variable, observations included, from the prior. Arrays are indexed by draw."""
    bound, count = Program(program, args, kwargs), whole_number("draws", draws)
    return predicted(bound, None, count, {}, lambda *_: False, (), generator(random_state))


def predicted(
    program: Program,
    fitted: Draws | None,
    count: int,
    observed: Mapping[str, Floats],
    has_new_rows: HasNewRows,
    fresh: Collection[str],
    rng: np.random.Generator,
) -> Draws:
    """For each row of the `fitted` draws, every variable that those do not fix."""
    survey = survey_or_none(program)
    if survey is None:
        return predicted_untraced(program, fitted or {}, count, observed, has_new_rows, fresh, rng)
    _require_same_names(survey, fitted or {})
    known: dict[str, Known] = {}
    for name, site in survey.sites.items():
        if fitted is not None and name not in fresh:
            found = (
                _imputed(site, fitted, observed)
                if site.role == "observed"
                else _fitted(site, fitted, has_new_rows)
            )
            known |= {name: found} if found else {}
    fixed = {name for name, found in known.items() if found.is_complete}

    def choose(records: Any) -> Any:
        return {name: v for name, v in fields_of(records, "value").items() if name not in fixed}

    return finished(survey, Replay(survey, known, choose)(count, rng))


def _require_same_names(survey: Survey, fitted: Draws) -> None:
    """A new unknown in the place of a fitted one would quietly be drawn from its prior."""
    lost = set(fitted) - set(survey.sites) - set(map(missing_name, survey.sites))
    new = [n for n, site in survey.sites.items() if site.role == "latent" and n not in fitted]
    if lost and new:
        raise InputError(
            f"This is not the program that was fitted: it has {quoted(new)} and lacks "
            f"{quoted(sorted(lost))}."
        )


def _fitted(site: Site, fitted: Draws, has_new_rows: HasNewRows) -> Known | None:
    if site.role != "latent":
        return None
    rows = fitted.get(site.name)
    if rows is None:
        return None  # a variable that only prediction reaches, such as the effect of a new group
    old, new = rows.shape[1:], site.full_shape
    if old == new:
        return Known(rows)
    if not (old and new and old[1:] == new[1:] and (site.steps or len(old) > site.event_ndim)):
        raise InputError(
            f"{site.name!r} had shape {old} in the fit and now has shape {new}. To draw it from "
            f"its prior, pass fresh=[{site.name!r}]."
        )
    if has_new_rows(old[0], new[0], bool(site.steps)):
        return None
    return Known(_resized(rows, new[0]), is_complete=new[0] < old[0])


def _imputed(site: Site, fitted: Draws, observed: Mapping[str, Floats]) -> Known | None:
    """The imputed cells, if these data begin as the fitted data did."""
    old, new = observed.get(site.name), site.data
    if site.draw_name not in fitted or old is None or new is None or site.gaps is None:
        return None
    if not (old.ndim and begins_with(new, old)):
        return None
    cells = np.full((len(fitted[site.draw_name]), *old.shape), np.nan)
    cells[:, np.isnan(old)] = fitted[site.draw_name].reshape(len(cells), -1)
    return Known(_resized(cells, len(new)), is_complete=False)


def _resized(rows: Array, length: int) -> Floats:
    """Cut, or padded with NaN, along the axis after the draws."""
    resized = np.full((len(rows), length, *rows.shape[2:]), np.nan)
    resized[:, : rows.shape[1]] = rows[:, :length]
    return resized


def scored(
    program: Program, fitted: Draws, count: int, names: Collection[str]
) -> Iterator[dict[str, Floats]]:
    """For runs of the `fitted` draws, the log density of each observation; NaN if it is missing."""
    survey, rng = survey_or_none(program), np.random.default_rng(0)
    if survey is None:
        found = stacked([rerun(program, fitted, row, rng).pointwise for row in range(count)])
        yield {name: found[name] for name in names}
        return
    replay = Replay(
        survey, _all_known(survey, fitted), lambda r: {n: r[n]["likelihood"] for n in names}
    )
    for run in replay.runs(count, rng):
        yield {name: _with_gaps(survey.sites[name], run[name]) for name in names}


def _all_known(survey: Survey, fitted: Draws) -> dict[str, Known]:
    for name, site in survey.sites.items():
        if site.role == "latent" and (
            name not in fitted or fitted[name].shape[1:] != site.full_shape
        ):
            raise InputError(f"This is not the program that was fitted: {name!r} differs.")
    return known_values(survey, fitted)


def _with_gaps(site: Site, terms: Floats) -> Floats:
    if site.gaps is None:
        return terms
    return np.where(site.gaps.all(axis=tuple(range(-site.event_ndim, 0))), np.nan, terms)
