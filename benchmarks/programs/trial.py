"""Time one contender on one problem, in a process of its own so that none warms another up."""

import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

import contenders
from contenders import Fit
from problems import PROBLEMS

_LATER_FITS, _BUDGET_SECONDS = 5, 5.0
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR", "XLA_FLAGS")

Ending = Literal["finished", "timed out", "failed"]
_T = TypeVar("_T")


@dataclass
class Trial:
    """What a contender had done when its process ended."""

    ending: Ending = "finished"
    compile_seconds: float | None = None
    fits: list[Fit] = field(default_factory=list)
    wall_seconds: list[float] = field(default_factory=list)  # of each fit's whole call
    peak_megabytes: float | None = None  # of the whole process, after the first fit


def prime(cache: Path) -> None:
    """Fill `cache` with what PyMC would have on disk from earlier work on other models."""
    _python("from contenders.pymc import prime_cache; prime_cache()", cache).check_returncode()


def run(problem: str, names: list[str], limit: float, primed: Path) -> Iterator[tuple[str, Trial]]:
    """Try each contender, ending it if compiling or a fit takes `limit` seconds.

    Contenders of one library share a copy of the `primed` cache. That saves time, but each is
    charged what the first took to compile.
    """
    for _, siblings in groupby(names, contenders.library):
        with TemporaryDirectory() as scratch:
            cache = shutil.copytree(primed, Path(scratch, "cache"))
            cold_seconds = None
            for name in siblings:
                trial = _run_one(problem, name, limit, cache, Path(scratch, name))
                if trial.compile_seconds is not None:
                    cold_seconds = trial.compile_seconds = cold_seconds or trial.compile_seconds
                yield name, trial


def _run_one(problem: str, contender: str, limit: float, cache: Path, record: Path) -> Trial:
    call = f"import trial; trial.work({problem!r}, {contender!r}, {limit}, {str(record)!r})"
    status = _python(call, cache).returncode
    trial = pickle.loads(record.read_bytes()) if record.exists() else Trial()
    if status:
        trial.ending = "timed out" if status == -signal.SIGALRM else "failed"
    return trial


def _python(code: str, cache: Path) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    environment |= {
        "PYTHONPATH": str(Path(__file__).parent),
        "PYTENSOR_FLAGS": f"base_compiledir={cache}",
        "XDG_CACHE_HOME": str(cache),
    }
    return subprocess.run([sys.executable, "-P", "-c", code], env=environment, stdout=sys.stderr)


def work(problem: str, contender: str, limit: float, record: str) -> None:
    """The new process's side of `run`. It saves after every step, since the next may end it."""
    warnings.simplefilter("ignore")
    sampler = contenders.load(contender, PROBLEMS[problem])
    trial = Trial()
    _, trial.compile_seconds = _timed(sampler.compile, limit)
    Path(record).write_bytes(pickle.dumps(trial))
    for seed in range(1, 2 + _LATER_FITS):
        fit, wall_seconds = _timed(partial(sampler.fit, seed), limit)
        trial.fits.append(fit)
        trial.wall_seconds.append(wall_seconds)
        trial.peak_megabytes = trial.peak_megabytes or _peak_megabytes()
        Path(record).write_bytes(pickle.dumps(trial))
        if sum(fit.seconds for fit in trial.fits) > _BUDGET_SECONDS:
            break


def _timed(step: Callable[[], _T], limit: float) -> tuple[_T, float]:
    # With no handler, the alarm ends the process even while it is in compiled code.
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    try:
        return step(), time.perf_counter() - start
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _peak_megabytes() -> float:
    # Not `getrusage`, whose peak starts from that of the parent process.
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6
