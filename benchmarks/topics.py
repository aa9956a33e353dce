"""Topic models: the time to reach the held-out perplexity that tomotopy has after 200 sweeps."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from datasets import DATA
from sklearn.decomposition import LatentDirichletAllocation
from timing import with_peak_bytes

import tunbridge as tb
from tunbridge.runtime.threads import thread_count
from tunbridge.topics.bags import as_bags

ETA = 0.01
SWEEPS = (5, 10, 15, 20, 30, 40, 50, 60, 80, 100, 140, 200, 300)
Fitted = Callable[[], tuple[Any, Any]]  # gives topics by words, and alpha


def ap() -> Any:
    return tb.read_documents(DATA / "text" / "ap.ldac.gz").contents


def messages() -> Any:
    texts = pd.read_csv(DATA / "classification" / "sms_spam.csv").text.drop_duplicates()
    return tb.LDA(1).fit(texts)._bags(texts)


def twenty_million() -> Any:
    return tb.LDA(300).fit(ap()).sample(105_000, random_state=0)


def _split(counts: Any) -> tuple[Any, Any]:
    order = np.random.default_rng(0).permutation(counts.shape[0])
    test, training = np.split(order, [min(len(order) // 10, 2000)])
    return as_bags(counts[training]), as_bags(counts[test])


def _ours(counts: Any, n_topics: int, **settings: Any) -> Callable[[], Fitted]:
    def work() -> Fitted:
        model = tb.LDA(n_topics, eta=ETA, **settings).fit(counts)
        return lambda: (model.topics_, model.alpha_)

    return work


def _tomotopy(counts: Any, n_topics: int) -> Callable[[], Fitted]:
    import tomotopy

    model, words = (
        tomotopy.LDAModel(k=n_topics, eta=ETA, seed=0),
        np.arange(counts.shape[1]).astype(str),
    )
    for start, stop in zip(counts.indptr, counts.indptr[1:], strict=False):
        if start < stop:
            model.add_doc(
                words[counts.indices[start:stop].repeat(counts.data[start:stop])].tolist()
            )

    def fitted() -> tuple[Any, Any]:
        topics = np.full((n_topics, len(words)), ETA)
        each = [model.get_topic_word_dist(k, normalize=False) for k in range(n_topics)]
        topics[:, list(map(int, model.used_vocabs))] = each
        return topics, model.alpha

    def work() -> Fitted:
        model.train(200, workers=thread_count())
        return fitted

    return work


def _gensim(counts: Any, n_topics: int) -> Callable[[], Fitted]:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaMulticore

    corpus, words = list(Sparse2Corpus(counts, False)), {j: str(j) for j in range(counts.shape[1])}

    def work() -> Fitted:
        settings = {"chunksize": 256, "passes": 10, "eta": ETA, "random_state": 0}
        model = LdaMulticore(corpus, n_topics, words, thread_count(), **settings)
        return lambda: (model.get_topics(), model.alpha)

    return work


def _scikit_learn(counts: Any, n_topics: int) -> Callable[[], Fitted]:
    def work() -> Fitted:
        model = LatentDirichletAllocation(n_topics, topic_word_prior=ETA, n_jobs=-1, random_state=0)
        model.fit(counts)
        return lambda: (model.components_, model.doc_topic_prior_)

    return work


def _measured(work: Callable[[], Fitted], test: Any) -> tuple[float, float, float]:
    """Seconds, perplexity and peak bytes. Every contender's topics are scored by one function."""
    start = time.perf_counter()
    fitted, peak = with_peak_bytes(work)
    seconds = time.perf_counter() - start
    topics, alpha = fitted()
    topics = np.asarray(topics, float) / np.sum(topics, axis=1, keepdims=True, dtype=float)
    return seconds, tb.LDA.from_parameters(topics, alpha).perplexity(test), peak or np.nan


def _cell(result: tuple[float, float, float]) -> str:
    return f"{result[0]:.3g} s ({result[1]:,.0f})"


def _races(load: Callable[[], Any], targets: dict[int, int], others: bool) -> Iterator[list[str]]:
    yield [
        *("Topics", "tomotopy", "Tunbridge, to match", "Ratio", "Target", "Defaults"),
        *("Peak MB: ours, tomotopy", "Online", "gensim", "scikit-learn"),
    ]
    training, test = _split(load())
    _measured(_ours(training[:500], 5), test)
    _measured(_ours(training[:500], 5, method="online", batch_size=400), test)
    for n_topics, target in targets.items():
        loaded, held = with_peak_bytes(lambda n=n_topics: _tomotopy(training, n))
        peer = _measured(loaded, test)
        del loaded
        for n_sweeps in SWEEPS:
            ours = _measured(_ours(training, n_topics, max_iter=n_sweeps, tol=0), test)
            if ours[1] <= peer[1]:
                break
        ratio = peer[0] / ours[0] if ours[1] <= peer[1] else 0
        default = _measured(_ours(training, n_topics), test)
        yield [
            str(n_topics),
            _cell(peer),
            f"{_cell(ours)}, {n_sweeps} sweeps",
            f"{ratio:.1f}",
            f"{target}{' **missed**' * (ratio < target)}",
            _cell(default),
            f"{default[2] / 1e6:.0f}, {(peer[2] + (held or 0)) / 1e6:.0f}",
            _cell(_measured(_ours(training, n_topics, method="online"), test)),
            *(
                _cell(_measured(other(training, n_topics), test)) if others else ""
                for other in (_gensim, _scikit_learn)
            ),
        ]


TABLES = {
    "AP": lambda: _races(ap, {20: 2, 100: 3, 500: 5}, others=True),
    "messages": lambda: _races(messages, {20: 2, 100: 2}, others=True),
    "twenty million": lambda: _races(twenty_million, {100: 2}, others=False),
}
