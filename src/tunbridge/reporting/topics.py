"""A topic model's plot, and what its page holds."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tunbridge.reporting.style import BLUE, INK, Picture, data_url, footnote, short, styled
from tunbridge.runtime.errors import InputError
from tunbridge.runtime.settings import whole_number

if TYPE_CHECKING:
    from tunbridge.topics.base import TopicModel

_N_WORDS, _N_DOCUMENTS, _EXCERPT, _WHOLE = 12, 4, 160, 1500
_RELEVANCE = 0.4


def topics(model: "TopicModel", n_words: int = 6, most: int = 30) -> Picture:
    """The `most` largest topics, each with its share of the tokens and its top words."""
    if not hasattr(type(model), "top_words"):
        raise InputError(f"This plot is of a topic model, not a {type(model).__name__}.")
    weights, words, names = model.weights_, model.top_words(n_words), labels(model)
    shown = np.argsort(-weights, kind="stable")[: whole_number("most", most)]
    with styled():
        figure = Picture(figsize=(8.5, 0.8 + 0.24 * len(shown)))
        bars, lists = figure.subplots(1, 2, sharey=True, width_ratios=(1, 2.2))
        bars.barh(range(len(shown)), 100 * weights[shown], color=BLUE)
        bars.set_yticks(range(len(shown)), [short(names[k]) for k in shown])
        bars.set(xlabel="% of the words", ylim=(len(shown) - 0.4, -0.6))
        lists.axis("off")
        for row, topic in enumerate(shown):
            text = short(", ".join(map(str, words[topic])), 90)
            lists.text(0, row, text, va="center", color=INK, in_layout=False)
        if len(shown) < len(weights):
            footnote(figure, f"The {len(shown)} largest of {len(weights)} topics")
    return figure


def labels(model: "TopicModel") -> list[str]:
    """Each topic's number, or the name of its seed words."""
    return [name.removeprefix("topic_") for name in model.get_feature_names_out()]


def in_brief(model: "TopicModel") -> str:
    fit = model.fit_
    return (
        f"{model.n_topics_:,} topic{'s' * (model.n_topics_ != 1)} over {len(fit.counts):,} words, "
        f"from {fit.n_documents:,} documents of {fit.sizes.sum():,.0f} tokens"
    )


def contents(model: "TopicModel", X: Any) -> dict[str, Any]:
    from tunbridge.topics.corpus import listed

    X = listed(X)
    likely, known = model._fitted.top(_N_WORDS), X is not None or model.fit_.meetings is not None
    coherences = model.coherence(X, per_topic=True) if known else None
    roots = np.sqrt(model.fit_.chances)
    likeness = roots.T @ roots - 2 * np.eye(model.n_topics_, dtype=np.float32)
    typical = None if X is None else _typical(model, X)
    levels = getattr(model, "levels_", np.zeros(model.n_topics_, int))
    words, peculiar, weights = model.vocabulary_, model.top_words(8, _RELEVANCE), model.weights_
    rows = [
        {
            "label": label,
            "level": levels[k],
            "weight": weights[k],
            "coherence": None if coherences is None else coherences[k],
            "words": list(zip(words[likely[k]], model.fit_.chances[likely[k], k], strict=True)),
            "peculiar": peculiar[k],
            "nearest": np.argsort(-likeness[k])[: min(3, model.n_topics_ - 1)].tolist(),
            "documents": typical and typical[k],
        }
        for k, label in enumerate(labels(model))
    ]
    with styled():
        picture = data_url(topics(model))
    return {"brief": in_brief(model), "overview": picture, "topics": rows, "known": known}


def _typical(model: "TopicModel", X: Any) -> list[list[Any]]:
    from tunbridge.data.documents import Documents
    from tunbridge.topics.base import most_typical

    bags, words = model._bags(X), model.vocabulary_
    shares = model.fit_.shares(bags)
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
