import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import tunbridge as tb
from tunbridge.runtime.threads import in_parallel, spans


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setitem(os.environ, "TUNBRIDGE_THREADS", "4")


@pytest.mark.parametrize("n_rows", [0, 1, 100, 101, 12_345])
def test_spans_cover_the_rows_once(n_rows):
    blocks = [range(n_rows)[span] for span in spans(n_rows, 100)]
    assert [row for block in blocks for row in block] == list(range(n_rows))
    assert max(map(len, blocks)) <= 100


def test_results_come_in_order_from_several_threads():
    def work(task):
        time.sleep(0.002 * (task % 3))
        return in_parallel(abs, [task, -task]), threading.get_ident()

    results, threads = zip(*in_parallel(work, range(40)), strict=True)
    assert list(results) == [[task, task] for task in range(40)]
    assert len(set(threads)) > 1


def test_the_earliest_failure_is_raised_and_blas_is_restored():
    def work(task):
        time.sleep(0.02 if task == 5 else 0)
        if task >= 5:
            raise KeyError(task)

    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(KeyError, match="5"):
            in_parallel(work, range(100))
        assert threadpool_info() == before


def fit_and_score(seed=0):
    X = np.random.default_rng(seed).normal(size=(40_000, 3))
    return tb.GaussianMixture(2, max_iter=2, tol=0).fit(X).score(X)


def test_callers_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(fit_and_score, range(4))), list(map(fit_and_score, range(4)))
        )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit():
    expected = fit_and_score()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_and_score).get(60) == expected
