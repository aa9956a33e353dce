"""Beyond one machine's memory: a Dask cluster on loopback, and the command on a large file."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tunbridge as tb

WIDTH, ROWS_A_FILE, N_FILES, CAP = 16, 200_000, 150, 1_000_000_000


def _rows(seed: int) -> pd.DataFrame:
    centres, rng = np.random.default_rng(0).normal(0, 0.6, (16, WIDTH)), np.random.default_rng(seed)
    y = rng.integers(16, size=ROWS_A_FILE)
    X = pd.DataFrame(centres[y] + rng.normal(size=(ROWS_A_FILE, WIDTH))).add_prefix("x")
    return X.assign(y=y % 4)


def _cluster(n_workers: int, **settings: Any) -> Any:
    from distributed import Client

    return Client(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        **settings,
    )


def _mixture(n_steps: int) -> tb.GaussianMixture:
    return tb.GaussianMixture(16, max_iter=n_steps, tol=0, n_init=1)


def _peak() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _command(*arguments: Any) -> list[str]:
    """Its seconds and its peak memory, as measured by a small process that starts it."""
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start, line = time.perf_counter(), [sys.executable, "-m", "tunbridge", *map(str, arguments)]
    peak = subprocess.check_output([sys.executable, "-c", watcher, *line])
    return [f"{time.perf_counter() - start:.0f} s", f"{int(peak) * 1024 / 1e6:,.0f}"]


def _memory() -> Iterator[list[str]]:
    import dask.dataframe as dd

    yield ["Job", "Data, MB", "Time", "Peak MB of a process"]
    with tempfile.TemporaryDirectory() as name:
        folder, text, model = Path(name, "set"), Path(name, "rows.csv"), Path(name, "model.tb")
        folder.mkdir()
        for k in range(N_FILES):
            _rows(k).to_parquet(folder / f"{k}.parquet")
        size = f"{N_FILES * _rows(0).memory_usage().sum() / 1e6:,.0f}"
        with _cluster(2, memory_limit=CAP) as client:
            frame, pids = dd.read_parquet(folder, split_row_groups=False), client.run(os.getpid)
            for job, learner in (("Naive Bayes", tb.NaiveBayes()), ("5 EM steps", _mixture(5))):
                start = time.perf_counter()
                learner.fit(frame.drop(columns="y"), frame.y)
                seconds, peak = time.perf_counter() - start, max(client.run(_peak).values())
                assert client.run(os.getpid) == pids, "a worker ran out of memory"
                job += f", 2 workers capped at {CAP / 1e6:.0f} MB"
                yield [job, size, f"{seconds:.0f} s", f"{peak / 1e6:,.0f}"]
        yield [
            "`classify`, Parquet",
            size,
            *_command("classify", folder, "--target", "y", "--save", model),
        ]
        for k in range(25):
            _rows(k).round(6).to_csv(text, mode="a", header=not k, index=False)
        size = f"{text.stat().st_size / 1e6:,.0f}"
        yield ["`classify`, CSV", size, *_command("classify", text, "--target", "y")]
        yield ["`predict`, CSV", size, *_command("predict", model, text)]


def _workers() -> Iterator[list[str]]:
    import dask
    import dask.array as da

    yield ["Single-threaded workers", "30 EM steps on 4M x 16", "Speed-up", "Target"]
    make, times = dask.delayed(lambda k: _rows(k).iloc[:, :-1].to_numpy().copy("C")), []
    for n_workers in (1, 2):
        with _cluster(n_workers):
            parts = [da.from_delayed(make(k), (ROWS_A_FILE, WIDTH), float) for k in range(20)]
            X = da.concatenate(parts).persist()
            _mixture(1).fit(X)
            start = time.perf_counter()
            model = _mixture(30).fit(X)
            times.append(time.perf_counter() - start)
        yield [
            str(n_workers),
            f"{times[-1]:.1f} s",
            f"{times[0] / times[-1]:.2f}",
            "1.7" * (n_workers - 1),
        ]
    sent, returned = (
        len(pickle.dumps(own)) / 1e3 for own in (model.fit_.components, model.fit_.statistics)
    )
    yield [
        "Sent to a worker, and returned by a partition",
        f"{sent:.0f} kB, {returned:.0f} kB",
        "",
        "",
    ]


TABLES = {"workers": _workers, "memory": _memory}
