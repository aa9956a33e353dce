"""What the page about a topic model holds."""

from typing import Any

import numpy as np

from tunbridge.data.documents import Documents
from tunbridge.reporting.style import data_url
from tunbridge.reporting.topics import in_brief, labels, topics
from tunbridge.topics.base import TopicModel, most_typical
from tunbridge.topics.corpus import listed, read_corpus

_N_WORDS, _N_DOCUMENTS, _EXCERPT, _WHOLE = 12, 4, 160, 1500
_RELEVANCE = 0.4


def of(model: TopicModel, X: Any = None) -> dict[str, Any]:
    fit, X = model._fitted, listed(X)
    corpus = None if X is None else read_corpus(X, fit.vocabulary.form)
    likely, known = fit.top(_N_WORDS), X is not None or fit.meetings is not None
    coherences = model.coherence(corpus, per_topic=True) if known else None
    roots = np.sqrt(fit.chances)
    likeness = roots.T @ roots - 2 * np.eye(model.n_topics_, dtype=np.float32)
    typical = None if X is None else _typical(model, X, model._bags(corpus))
    levels = getattr(model, "levels_", np.zeros(model.n_topics_, int))
    words, peculiar, weights = model.vocabulary_, model.top_words(8, _RELEVANCE), model.weights_
    rows = [
        {
            "label": label,
            "level": levels[k],
            "weight": weights[k],
            "coherence": None if coherences is None else coherences[k],
            "words": list(zip(words[likely[k]], fit.chances[likely[k], k], strict=True)),
            "peculiar": peculiar[k],
            "nearest": np.argsort(-likeness[k])[: min(3, model.n_topics_ - 1)].tolist(),
            "documents": typical and typical[k],
        }
        for k, label in enumerate(labels(model))
    ]
    picture = data_url(topics(model))
    return {"brief": in_brief(model), "overview": picture, "topics": rows, "known": known}


def _typical(model: TopicModel, X: Any, bags: Any) -> list[list[Any]]:
    shares, words = model.fit_.shares(bags), model.vocabulary_
    X, names = (X.contents, X.names) if isinstance(X, Documents) else (X, None)

    def shown(row: int, topic: int) -> dict[str, Any]:
        text = X[row] if isinstance(X, list) else None
        if not isinstance(text, str):
            own = bags[[row]]
            text = ", ".join(map(str, words[own.indices[np.argsort(-own.data, kind="stable")]]))
        text = " ".join(text[: 2 * _WHOLE].split())
        return {
            "name": f"row {row}" if names is None else f"{names.name} {names[row]}",
            "share": shares[row, topic],
            "start": text[:_EXCERPT] + "…" * (len(text) > _EXCERPT),
            "whole": len(text) > _EXCERPT and text[:_WHOLE] + "…" * (len(text) > _WHOLE),
        }

    ranked = most_typical(bags, shares, _N_DOCUMENTS)
    return [[shown(row, topic) for row in rows] for topic, rows in enumerate(ranked)]
