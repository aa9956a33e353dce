"""`tb.infer`: from a program to its checked posterior, by any method."""

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tunbridge.inference import hamiltonian, modes, traces
from tunbridge.inference.enumeration import enumerate_outcomes
from tunbridge.inference.importance import importance
from tunbridge.inference.job import Job, Result, joined
from tunbridge.inference.origin import ProgramOrigin
from tunbridge.inference.smc import smc
from tunbridge.inference.variational import variational
from tunbridge.posterior.checks import check
from tunbridge.posterior.posterior import Posterior
from tunbridge.programs.compiling import seconds_compiling
from tunbridge.programs.program import Program
from tunbridge.runtime.errors import InputError, suggestion
from tunbridge.runtime.settings import Seed, fit_seed, one_of, whole_number
from tunbridge.runtime.threads import single_threaded_blas

METHODS: dict[str, Callable[..., Result]] = {
    "nuts": hamiltonian.nuts,
    "hmc": hamiltonian.hmc,
    "vi": variational,
    "pathfinder": modes.pathfinder,
    "laplace": modes.laplace,
    "map": modes.maximum,
    "smc": smc,
    "importance": importance,
    "mh": traces.metropolis,
    "enumerate": enumerate_outcomes,
}


def infer(
    program: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    method: str = "nuts",
    chains: int = 4,
    draws: int = 1000,
    random_state: Seed = None,
    progress: bool = True,
    device: Any = None,
    **options: Any,
) -> Posterior:
    """The posterior of `program(*args, **kwargs)`. See docs/inference.md for each method's options.

    A fit that should be doubted gives a `FitWarning` that says why, and what to try.
    """
    settings = method, chains, draws, random_state, progress, options | {"device": device}
    posterior = unchecked(program, args, kwargs, *settings)
    check(posterior)
    return posterior


def unchecked(
    program: Callable[..., Any],
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    method: str,
    chains: int,
    draws: int,
    random_state: Seed,
    progress: bool,
    options: Mapping[str, Any],
) -> Posterior:
    """For a caller that renames the draws before it checks them."""
    options = dict(options)
    device = options.pop("device", None)
    _require_options(method, options)
    job = Job(
        Program(program, args, kwargs),
        whole_number("chains", chains),
        whole_number("draws", draws),
        np.random.default_rng(fit_seed(random_state)),
        progress,
    )
    with _on(device):
        result = _run(job, lambda: METHODS[method](job, **options))
    if result.sampler is not None:
        result.sampler["device"] = None if device is None else _device(device).platform
    return _posterior(job, method, result)


def extended(
    posterior: Posterior, program: Program, sampler: dict[str, Any], draws: int, progress: bool
) -> Posterior:
    job = Job(program, posterior.n_chains, draws, np.random.default_rng(0), progress)
    resume = traces.continued if sampler["kind"] == "mh" else hamiltonian.continued
    try:
        place = _on(sampler.get("device"))
    except InputError:  # a posterior from a GPU may be extended on a laptop
        place = _on(None)
    with place:
        result = _run(job, lambda: resume(job, sampler))
    for name, data in posterior.observed.items():
        if not np.array_equal(data, result.observed.get(name, ()), equal_nan=True):
            raise InputError(f"The data of {name!r} have changed since the fit.")
    result.draws = joined(posterior.draws, result.draws, axis=1)
    result.sample_stats = joined(posterior.sample_stats, result.sample_stats, axis=1)
    job.draws += posterior.n_draws
    job.timings = {name: posterior.timings[name] + more for name, more in job.timings.items()}
    return _posterior(job, posterior.method, result)


def _run(job: Job, method: Callable[[], Result]) -> Result:
    start = seconds_compiling()
    # Our own matrices are small, and BLAS's idle threads would take cores from the chains.
    with single_threaded_blas():
        result = method()
    job.timings = {"compile": seconds_compiling() - start} | job.timings
    return result


def _posterior(job: Job, method: str, result: Result) -> Posterior:
    if not result.draws:
        raise InputError("The program has no unknowns: it never calls tb.sample.")
    is_exact = method in ("nuts", "hmc") and result.sampler is None
    posterior = Posterior(
        result.draws,
        "enumerate" if is_exact else method,
        result.sample_stats,
        result.diagnostics,
        job.timings,
        result.log_evidence,
        {name: np.array(data) for name, data in result.observed.items()},
        result.outcomes,
        result.chances,
        ProgramOrigin.of(job.program, result.sampler),
    )
    if result.sampler is not None and posterior.n_draws < job.draws:
        missing = job.draws - posterior.n_draws
        posterior.diagnostics["problems"] = [
            f"Sampling was interrupted after {posterior.n_draws:,} draws a chain. "
            f"post.extend({missing}) finishes it."
        ]
    return posterior


def options_of(method: str) -> list[str]:
    own = METHODS[one_of("method", method, list(METHODS))]
    takers = [own, *[hamiltonian.hamiltonian] * (method in ("nuts", "hmc"))]
    parameters = (p for taker in takers for p in inspect.signature(taker).parameters.values())
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


def _require_options(method: str, options: Mapping[str, Any]) -> None:
    known = options_of(method)
    for name in options:
        if name not in known:
            shared = ["args", "kwargs", "chains", "draws", "random_state", "progress", "device"]
            raise InputError(
                f"method={method!r} has no option {name!r}: {suggestion(name, known + shared)}"
            )


def _device(device: Any) -> Any:
    if isinstance(device, jax.Device):
        return device
    try:
        return jax.devices(one_of("device", device, ("cpu", "gpu", "cuda", "rocm", "tpu")))[0]
    except RuntimeError:
        raise InputError(
            f"JAX finds no device {device!r}. For an NVIDIA GPU, pip install 'jax[cuda12]'."
        ) from None


def _on(device: Any) -> contextlib.AbstractContextManager[Any]:
    """Small models are far quicker on the CPU, so a GPU is used only on request."""
    if device is None and jax.default_backend() == "cpu":
        return contextlib.nullcontext()
    return jax.default_device(_device(device or "cpu"))
