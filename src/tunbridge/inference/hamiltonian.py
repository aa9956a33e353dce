"""The methods "nuts" and "hmc"."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from scipy.special import ndtr

from tunbridge.inference import trajectories
from tunbridge.inference.chains import Chains, State, Stretch
from tunbridge.inference.enumeration import summed_exactly
from tunbridge.inference.job import Job, Result, resumed
from tunbridge.inference.metric import Metric
from tunbridge.inference.starts import starting_points
from tunbridge.inference.warmup import FEWEST_EXPLORERS, Warmup, first_state
from tunbridge.posterior.origin import Draws
from tunbridge.programs.compiling import compile_time
from tunbridge.programs.survey import Survey
from tunbridge.programs.target import Target
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import non_negative, one_of, whole_number
from tunbridge.runtime.threads import for_each

_DEEPEST = 20
_ROWS_AT_ONCE = 256
_STATISTICS = {
    "lp": float,
    "energy": float,
    "acceptance_rate": float,
    "n_steps": int,
    "diverging": bool,
}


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
    vectorized: bool | None = None,
    init: Mapping[str, Any] | None = None,
) -> Result:
    warmup = whole_number("warmup", warmup, least=0)
    if target_accept is not None and not 0 < non_negative("target_accept", target_accept) < 1:
        raise InputError(f"target_accept must lie between 0 and 1; got {target_accept!r}.")
    is_diagonal = one_of("metric", metric, ("auto", "diagonal")) == "diagonal"
    target = Target(Survey(job.program, recentre))
    if not target.size:
        return summed_exactly(job, target)
    sampler |= {"recentre": bool(recentre), "vectorized": vectorized}
    chains = _compiled(target, sampler, job.chains)
    with job.phase("warmup", warmup) as advance:
        count = max(job.chains, FEWEST_EXPLORERS)
        state = first_state(
            *starting_points(target, chains.evaluate, count, job.rng, init), job.rng
        )
        tuning = Warmup(
            chains,
            state,
            sampler["limit"],
            target_accept or 0.8,
            target_accept is None,
            is_diagonal,
            advance,
        )
        tuning.run(warmup, job.chains)
    sampler["diagnostics"] = {
        "metric": "low-rank" if len(state.metric.basis) else "diagonal",
        "target_accept": float(tuning.target_accept),
        "recentred": target.recentred,
        "restarted_chains": tuning.n_restarted,
    } | ({"max_depth": sampler["limit"]} if sampler["kind"] == "nuts" else {})
    return _sampled(job, chains, state, sampler)


def continued(job: Job, sampler: dict[str, Any]) -> Result:
    target = Target(Survey(job.program, sampler["recentre"]))
    if target.centring.shape != sampler["centring"].shape:
        raise InputError("This is not the program that was fitted: its unknowns differ.")
    target.centring = sampler["centring"]
    rngs = [resumed(state) for state in sampler["rngs"]]
    state = State(sampler["positions"], sampler["log_steps"], rngs, Metric(*sampler["metric"]))
    return _sampled(job, _compiled(target, sampler, job.chains), state, sampler)


def _compiled(target: Target, sampler: dict[str, Any], n_chains: int) -> Chains:
    on_cpu = next(iter(jax.device_put(0).devices())).platform == "cpu"
    is_vectorised = not on_cpu if sampler["vectorized"] is None else sampler["vectorized"]
    transition = getattr(trajectories, one_of("method", sampler["kind"], ("nuts", "hmc")))
    built: list[Any] = []
    tasks = [
        lambda: Chains(target, transition, sampler["setting"], n_chains * is_vectorised),
        target.prepare,
    ]
    with compile_time():
        # The choice of device holds only in this thread.
        for_each(
            lambda task: task(), tasks, built.append, threaded=jax.config.jax_default_device is None
        )
    return built[0]


def _sampled(job: Job, chains: Chains, state: State, sampler: dict[str, Any]) -> Result:
    store = _Store(chains.target, job, sampler["kind"] == "nuts")
    try:
        with job.phase("sampling", job.draws) as advance:
            for stretch in chains.rounds(state, job.draws, sampler["limit"]):
                store.add(stretch)
                advance(stretch.table.shape[1])
            store.flush()
    except KeyboardInterrupt:
        store.flush()
        if not store.count:
            raise
    draws, stats = store.kept()
    stats["step_size"] = np.repeat(np.exp(state.log_steps)[:, None], store.count, axis=1)
    saved = {
        "positions": state.positions,
        "log_steps": state.log_steps,
        "rngs": [rng.bit_generator.state for rng in state.rngs],
        "metric": tuple(state.metric),
        "centring": chains.target.centring,
    }
    observed = chains.target.survey.observed
    return Result(draws, observed, dict(sampler["diagnostics"]), stats, sampler=sampler | saved)


class _Store:
    """Turns positions into draws as they come, so that only the draws are ever held."""

    def __init__(self, target: Target, job: Job, has_trees: bool) -> None:
        self._target, self._shape = target, (job.chains, job.draws)
        kinds = _STATISTICS | ({"tree_depth": int} if has_trees else {})
        self._stats: Draws = {name: np.empty(self._shape, kind) for name, kind in kinds.items()}
        self._draws: Draws = {}
        self._pending: list[Stretch] = []
        self.count = 0

    def add(self, stretch: Stretch) -> None:
        self._pending.append(stretch)
        if sum(s["lp"].size for s in self._pending) >= _ROWS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        joined = Stretch(
            np.concatenate([s.table for s in self._pending], axis=1),
            np.concatenate([s.spare_noise for s in self._pending], axis=1),
        )
        n_chains, n = joined["lp"].shape
        rows = (
            a.reshape(n_chains * n, a.shape[-1])
            for a in (joined.positions, ndtr(joined.spare_noise))
        )
        span = slice(self.count, self.count + n)
        for name, values in self._target.draws(*rows).items():
            if name not in self._draws:
                self._draws[name] = np.empty(self._shape + values.shape[1:], values.dtype)
            self._draws[name][:, span] = values.reshape(n_chains, n, *values.shape[1:])
        for name, values in self._stats.items():
            values[:, span] = joined[name]
        self.count, self._pending = self.count + n, []

    def kept(self) -> tuple[Draws, Draws]:
        def trimmed(arrays: Draws) -> Draws:
            return {name: np.ascontiguousarray(a[:, : self.count]) for name, a in arrays.items()}

        return trimmed(self._draws), trimmed(self._stats)
