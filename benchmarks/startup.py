"""Start-up in a new process, as a multiple of the time that importing scikit-learn takes."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

_FIT = """
import numpy as np, tunbridge as tb
X = np.random.default_rng(0).normal(size=(200, 4))
tb.{}().fit(X, X[:, 0] + X[:, 1] > 0).predict(X)
"""


def _seconds(code: str, cached: bool = True) -> float:
    timed = f"import time\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
    times = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as empty:
            variables = os.environ | ({} if cached else {"NUMBA_CACHE_DIR": empty})
            times.append(
                float(subprocess.check_output([sys.executable, "-c", timed], env=variables))
            )
    return statistics.median(times)


def rows() -> Iterator[list[str]]:
    yield ["In a new process", "Seconds", "Multiple", "Target"]
    unit = _seconds("import sklearn")
    yield ["`import sklearn`", f"{unit:.2f}", "1", ""]
    cases = [("`import tunbridge`", "import tunbridge", True, 0.1)]
    for model in ("NaiveBayes", "BayesClassifier"):
        cases.append((f"first `{model}` fit and prediction, cached", _FIT.format(model), True, 2))
        cases.append(("the same, compiling", _FIT.format(model), False, 5))
    for name, code, cached, target in cases:
        seconds = _seconds(code, cached)
        missed = " **missed**" if seconds / unit > target else ""
        yield [name, f"{seconds:.3f}", f"{seconds / unit:.3f}", f"{target}{missed}"]
