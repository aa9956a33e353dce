"""A topic model's plot, and its topics in words."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from tunbridge.reporting.kinds import require
from tunbridge.reporting.style import BLUE, INK, Place, footnote, laid_out, short, styled, whole
from tunbridge.runtime.settings import whole_number

if TYPE_CHECKING:
    from tunbridge.topics.base import TopicModel


def topics(
    model: "TopicModel", n_words: int = 6, most: int = 30, *, ax: Place | None = None
) -> Figure:
    """The `most` largest topics, each with its share of the tokens and its top words."""
    weights, names = require(model, "TopicModel").weights_, labels(model)
    words = model.top_words(whole_number("n_words", n_words))
    shown = np.argsort(-weights, kind="stable")[: whole_number("most", most)]
    with styled():
        size = 8.5, 0.8 + 0.24 * len(shown)
        figure, (bars, lists) = laid_out(ax, size, 2, 2, sharey=True, width_ratios=(1, 2.2))
        bars.barh(range(len(shown)), 100 * weights[shown], color=BLUE)
        bars.set_yticks(range(len(shown)), [short(names[k]) for k in shown])
        bars.set(xlabel="% of the words", ylim=(len(shown) - 0.4, -0.6))
        lists.axis("off")
        for row, topic in enumerate(shown):
            text = short(", ".join(map(str, words[topic])), 90)
            lists.text(0, row, text, va="center", color=INK, in_layout=False)
        if len(shown) < len(weights):
            footnote(figure, f"The {len(shown)} largest of {len(weights)} topics")
    return whole(figure)


def labels(model: "TopicModel") -> list[str]:
    """Each topic's number, or the name of its seed words."""
    return [name.removeprefix("topic_") for name in model.get_feature_names_out()]


def in_brief(model: "TopicModel") -> str:
    fit = model.fit_
    return (
        f"{model.n_topics_:,} topic{'s' * (model.n_topics_ != 1)} over {len(fit.counts):,} words, "
        f"from {fit.n_documents:,} documents of {fit.sizes.sum():,.0f} tokens"
    )
