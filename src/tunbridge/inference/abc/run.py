"""`tb.abc`."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from tunbridge.inference.abc.closeness import Ruler
from tunbridge.inference.abc.generations import Model, Plan, Progress, generation
from tunbridge.inference.abc.origin import SimulatedOrigin
from tunbridge.inference.abc.result import conclude
from tunbridge.inference.abc.simulation import Simulation
from tunbridge.inference.abc.space import Space
from tunbridge.inference.weights import effective_count
from tunbridge.posterior.checks import check
from tunbridge.posterior.posterior import Posterior
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import (
    Seed,
    generator,
    non_negative,
    one_of,
    positive,
    whole_number,
)

Simulator = Callable[[dict[str, Any], np.random.Generator], Any]


def abc(
    simulator: Simulator | Mapping[str, Simulator],
    priors: Mapping[str, Any],
    observed: Any,
    *,
    budget: int = 100_000,
    method: str = "smc",
    summary: Callable[[Any], Any] | None = None,
    distance: Callable[[Any, Any], Any] | None = None,
    epsilon: float | None = None,
    vectorized: bool = False,
    adjust: bool | None = None,
    particles: int | None = None,
    draws: int = 4000,
    generations: int | None = None,
    model_prior: Mapping[str, float] | None = None,
    executor: Executor | None = None,
    resume: Posterior | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Posterior:
    """The posterior of a model that can be simulated but has no likelihood.

    Parameters
    ----------
    simulator
        `simulator(params, rng)` returns data like `observed`, or NaN or None if it fails. To
        choose among models, give a simulator for each name, and `priors` for each name too.
    budget, generations
        The most simulations, and the most generations, that this call may run.
    method
        "smc", or "rejection" to draw only from the prior.
    summary, distance
        `summary(data)` gives numbers, and `distance(simulated, observed)` compares those. The
        default distance is Euclidean; unless `epsilon` is given, it weighs each by its spread.
    epsilon
        The tolerance to reach. By default it is the least that leaves `particles`.
    vectorized
        Whether the simulator takes arrays of parameters, and returns a row for each.
    adjust
        Whether to correct for the tolerance by regression. By default, only under "smc".
    resume
        An earlier result for the same problem, to go on from.
    """
    started = time.perf_counter()
    sequential = one_of("method", method, ["smc", "rejection"]) == "smc"
    budget, draws = whole_number("budget", budget), whole_number("draws", draws)
    epsilon = None if epsilon is None else non_negative("epsilon", epsilon)
    for name, own in (("summary", summary), ("distance", distance)):
        if own is not None and not callable(own):
            raise InputError(f"{name} must be a function; got {own!r:.60}.")
    if particles is not None:
        particles = whole_number("particles", particles)
    elif not sequential:
        particles = int(np.clip(budget // 100, min(100, -(-budget // 5)), 1000))
    names, models = _models(simulator, priors, model_prior, (summary, observed, bool(vectorized)))
    ruler = Ruler(distance, bool(vectorized), adapts=distance is None and epsilon is None)
    plan = Plan(models, ruler, sequential, epsilon, particles, executor)
    settings = {
        "method": method,
        "vectorized": bool(vectorized),
        "order of models": [str(name) for name in names],
        "priors": [model.space.layout for model in models],
        "distance": "given" if distance else "adaptive" if ruler.adapts else "Euclidean",
    }
    if resume is None:
        rng = generator(0 if random_state is None else random_state)
        state = Progress.start(int(rng.integers(2**62)), len(models))
    else:
        state = _resumed(resume, plan, settings)

    limit, last = state.n_simulations + budget, math.inf
    if generations is not None:
        last = len(state.history) + whole_number("generations", generations)
    with progress_bar("Simulating", budget, progress) as advance:
        while state.n_simulations < limit and len(state.history) < last:
            state = generation(state, plan, limit - state.n_simulations, advance)
            if sequential and _has_arrived(state, plan, particles or draws):
                break

    found, diagnostics = conclude(state, plan, draws, sequential if adjust is None else adjust)
    origin = SimulatedOrigin(state, settings)
    if callable(simulator):
        origin.attach(simulator, None, None)
    else:
        diagnostics["model_probabilities"] = dict(
            zip(names, state.chances(plan).tolist(), strict=True)
        )
    if state.n_failed:
        cause = f" The first error was {state.first_error}." if state.first_error else ""
        tally = f"{state.n_failed:,} of {state.n_simulations:,} simulations failed"
        warn(DataNotice(f"{tally}, and were rejected.{cause}"))
    timings = {"sampling": time.perf_counter() - started}
    posterior = Posterior(found, "abc", diagnostics=diagnostics, timings=timings, origin=origin)
    check(posterior)
    return posterior


def _models(
    simulator: Any,
    priors: Any,
    model_prior: Mapping[str, float] | None,
    rest: tuple[Any, Any, bool],
) -> tuple[list[str], list[Model]]:
    if callable(simulator) and model_prior is None:
        if not (space := Space(priors)).names:
            raise InputError("priors is empty, so there is nothing to infer.")
        return [""], [Model(space, Simulation(simulator, *rest), 0.0)]
    if (
        not isinstance(simulator, Mapping)
        or len(simulator) < 2
        or not all(map(callable, simulator.values()))
    ):
        raise InputError("simulator is a function, or for model choice two or more by name.")
    chances = dict.fromkeys(simulator, 1.0) if model_prior is None else model_prior
    if not all(
        isinstance(own, Mapping) and set(own) == set(simulator) for own in (priors, chances)
    ):
        raise InputError(f"priors and model_prior need an entry for each of {quoted(simulator)}.")
    shapes: dict[str, Any] = {"model": None}
    models = []
    for name, own in simulator.items():
        log_prior = math.log(positive("model_prior", chances[name]))
        models.append(Model(Space(priors[name]), Simulation(own, *rest), log_prior))
        for key, prior in priors[name].items():
            if shapes.setdefault(key, shape := prior.batch_shape + prior.event_shape) != shape:
                raise InputError(f"In {name!r}, rename {key!r}: it is in use with another shape.")
    return list(simulator), models


def _resumed(earlier: Any, plan: Plan, settings: dict[str, Any]) -> Progress:
    origin = getattr(earlier, "origin", None)
    if not isinstance(origin, SimulatedOrigin):
        raise InputError("resume takes a posterior that tb.abc returned.")
    changed = [name for name, own in settings.items() if origin.settings[name] != own]
    for own, model in zip(origin.progress.populations, plan.models, strict=False):
        comparable = not changed and len(own.free)
        if comparable and not np.allclose(model.space.log_prior(own.free), own.log_priors):
            changed.append("priors")
    if changed:
        hint = " Giving epsilon makes it Euclidean." * ("distance" in changed)
        raise InputError(f"A resumed run keeps its {quoted(changed)}.{hint}")
    return origin.progress


def _has_arrived(state: Progress, plan: Plan, enough: int) -> bool:
    if state.regions is None or state.regions.tolerances[-1] == np.inf:
        return False
    if state.regions.tolerances[-1] <= (plan.epsilon or 0.0):
        return effective_count(np.concatenate(state.log_weights(plan))) >= enough
    return plan.epsilon is None and plan.ruler.distance is None and state.regions.is_a_point
