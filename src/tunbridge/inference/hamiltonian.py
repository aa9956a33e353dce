"""The methods "nuts" and "hmc"."""

import operator
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import jax
import numpy as np

from tunbridge.inference import trajectories
from tunbridge.inference.chains import Chains, State
from tunbridge.inference.enumeration import summed_exactly
from tunbridge.inference.job import OTHER_PROGRAM, Job, Result, joined, resumed
from tunbridge.inference.metric import Metric
from tunbridge.inference.starts import starting_points
from tunbridge.inference.store import Store
from tunbridge.inference.warmup import FEWEST_EXPLORERS, Warmup, first_state
from tunbridge.programs.compiling import compile_time
from tunbridge.programs.effects import gaussian_effects
from tunbridge.programs.survey import Survey
from tunbridge.programs.target import Target
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import non_negative, one_of, whole_number
from tunbridge.runtime.threads import for_each

_DEEPEST, _USUAL_ACCEPTANCE = 20, 0.8
_OF_A_CHAIN = "positions", "log_steps", "rngs"


def nuts(job: Job, *, max_depth: int = 10, **options: Any) -> Result:
    if whole_number("max_depth", max_depth) > _DEEPEST:
        raise InputError(f"max_depth must be at most {_DEEPEST}; got {max_depth}.")
    return hamiltonian(job, {"kind": "nuts", "setting": max_depth, "limit": max_depth}, **options)


def hmc(job: Job, *, n_steps: int | None = None, **options: Any) -> Result:
    setting = 0 if n_steps is None else whole_number("n_steps", n_steps)
    return hamiltonian(job, {"kind": "hmc", "setting": setting, "limit": _DEEPEST}, **options)


def hamiltonian(
    job: Job,
    sampler: dict[str, Any],
    *,
    warmup: int = 300,
    target_accept: float | None = None,
    metric: str = "auto",
    recentre: bool = True,
    integrate: bool = True,
    vectorized: bool | None = None,
    init: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
) -> Result:
    warmup = whole_number("warmup", warmup, least=0)
    if target_accept is not None and not 0 < non_negative("target_accept", target_accept) < 1:
        raise InputError(f"target_accept must lie between 0 and 1; got {target_accept!r}.")
    is_diagonal = one_of("metric", metric, ("auto", "diagonal")) == "diagonal"
    survey = Survey(job.program, recentre)
    target = Target.of(survey, integrate)
    if not target.size:
        return summed_exactly(job, target)
    sampler |= {"recentre": bool(recentre), "vectorized": vectorized, "effects": target.effects}
    chains = _compiled(target, sampler, job.chains)
    with job.phase("warmup", warmup) as advance:
        count = max(job.chains, FEWEST_EXPLORERS)
        starts, gradients = starting_points(target, chains.evaluate, count, job.rng, init)
        state = first_state(starts, gradients, job.rng)
        aim, is_cautious = target_accept or _USUAL_ACCEPTANCE, target_accept is None
        tuning = Warmup(chains, state, sampler["limit"], aim, is_cautious, is_diagonal)
        tuning.run(warmup, job.chains, advance)
    sampler["diagnostics"] = {
        "metric": "low-rank" if len(state.metric.basis) else "diagonal",
        "target_accept": float(tuning.target_accept),
        "recentred": target.recentred,
        "integrated": list(target.effects),
        "flat_priors": [site.name for site in target.continuous.sites if site.is_improper],
        "restarted_chains": tuning.n_restarted,
    } | ({"max_depth": sampler["limit"]} if sampler["kind"] == "nuts" else {})
    if executor is not None:
        return _elsewhere(job, sampler | _saved(state, target), executor)
    return _sampled(job, chains, state, sampler)


def _elsewhere(job: Job, sampler: dict[str, Any], executor: Executor) -> Result:
    """Chains warm up together. After that each needs only its own state, wherever it runs."""
    alone = Job(job.program, 1, job.draws, job.rng, False)
    each = [
        sampler | {key: sampler[key][k : k + 1] for key in _OF_A_CHAIN} for k in range(job.chains)
    ]
    results = []
    with job.phase("sampling", job.chains) as advance:
        for result in executor.map(partial(continued, alone), each):
            results.append(result)
            advance()
    draws = reduce(partial(joined, axis=0), (own.draws for own in results))
    stats = reduce(partial(joined, axis=0), (own.sample_stats for own in results))
    ends: list[Any] = [own.sampler for own in results]
    states: dict[str, Any] = {
        key: np.concatenate([own[key] for own in ends]) for key in _OF_A_CHAIN
    }
    states["rngs"] = states["rngs"].tolist()
    return replace(results[0], draws=draws, sample_stats=stats, sampler=sampler | states)


def continued(job: Job, sampler: dict[str, Any]) -> Result:
    survey, effects = Survey(job.program, sampler["recentre"]), sampler.get("effects", {})
    if effects and effects != gaussian_effects(survey):
        raise InputError(OTHER_PROGRAM)
    target = Target(survey, effects=effects)
    if target.centring.shape != sampler["centring"].shape:
        raise InputError(OTHER_PROGRAM)
    target.centring = sampler["centring"]
    rngs = [resumed(state) for state in sampler["rngs"]]
    state = State(sampler["positions"], sampler["log_steps"], rngs, Metric(*sampler["metric"]))
    return _sampled(job, _compiled(target, sampler, job.chains), state, sampler)


def _compiled(target: Target, sampler: dict[str, Any], n_chains: int) -> Chains:
    on_cpu = next(iter(jax.device_put(0).devices())).platform == "cpu"
    is_vectorised = not on_cpu if sampler["vectorized"] is None else sampler["vectorized"]
    transition = getattr(trajectories, one_of("method", sampler["kind"], ("nuts", "hmc")))
    n_vectorised = n_chains * is_vectorised
    tasks = [lambda: Chains(target, transition, sampler["setting"], n_vectorised), target.prepare]
    built: list[Any] = []
    # A chosen device holds in this thread alone.
    is_portable = jax.config.jax_default_device is None
    with compile_time():
        for_each(operator.call, tasks, built.append, threaded=is_portable)
    return built[0]


def _sampled(job: Job, chains: Chains, state: State, sampler: dict[str, Any]) -> Result:
    store = Store(chains.target, job, sampler["kind"] == "nuts")
    n_spare = chains.target.n_removed
    try:
        with job.phase("sampling", job.draws) as advance:
            for stretch in chains.rounds(state, job.draws, sampler["limit"], n_spare=n_spare):
                store.add(stretch)
                advance(stretch.table.shape[1])
            store.flush()
    except KeyboardInterrupt:
        store.flush()
        if not store.count:
            raise
    draws, stats = store.kept()
    stats["step_size"] = np.repeat(np.exp(state.log_steps)[:, None], store.count, axis=1)
    observed, saved = chains.target.survey.observed, sampler | _saved(state, chains.target)
    return Result(draws, observed, dict(sampler["diagnostics"]), stats, sampler=saved)


def _saved(state: State, target: Target) -> dict[str, Any]:
    return {
        "positions": state.positions,
        "log_steps": state.log_steps,
        "rngs": [rng.bit_generator.state for rng in state.rngs],
        "metric": tuple(state.metric),
        "centring": target.centring,
    }
