"""What a topic model has learned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunbridge.runtime.kernel import Floats, Longs, Singles
from tunbridge.topics.bags import halves
from tunbridge.topics.coherence import together
from tunbridge.topics.folding import fold_in, log_probabilities
from tunbridge.topics.vocabulary import Vocabulary

WORDS_FOR_COHERENCE = 20


@dataclass(frozen=True, eq=False)
class Topics:
    vocabulary: Vocabulary
    counts: Singles  # words by topics: the tokens expected in each
    eta: Floats  # of each topic
    alpha: Floats
    n_documents: int  # that had a known word
    meetings: Longs | None  # of top words in those documents, if they were all seen at once

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def validate(self) -> None:
        n_topics, width = len(self.eta), min(WORDS_FOR_COHERENCE, len(self.counts))
        if not (
            self.counts.shape == (len(self.vocabulary.words), n_topics)
            and self.counts.size
            and self.counts.dtype == np.float32
            and self.alpha.dtype == np.float64
            and self.alpha.shape == (self.n_weights,)
            and (self.meetings is None or self.meetings.shape == (n_topics, width, width))
        ):
            raise ValueError("its topics do not fit its words")

    @property
    def n_weights(self) -> int:
        return len(self.eta)

    @cached_property
    def sizes(self) -> Floats:
        return self.counts.sum(axis=0, dtype=np.float64)

    @cached_property
    def chances(self) -> Singles:
        """Words by topics, as kernels read them."""
        return self.chances_of(slice(None))

    def chances_of(self, words: Any) -> Singles:
        found = np.add(self.counts[words], self.eta.astype(np.float32), order="C")
        found /= (self.sizes + self.eta * len(self.counts)).astype(np.float32)
        return found

    @cached_property
    def probabilities(self) -> Floats:
        """Topics by words."""
        masses = self.counts.T + self.eta[:, None]
        return masses / masses.sum(axis=1, keepdims=True)

    def top(self, n: int, relevance: float = 1.0) -> Longs:
        """Topics by ranks. Below 1, `relevance` marks down words that are common everywhere."""
        commonness = (self.counts.sum(axis=1) + self.eta.sum()) ** (1 - relevance)
        n, found = min(n, len(commonness)), []
        for counts in self.counts.T:
            merits = counts / commonness
            near = np.flatnonzero(merits >= np.partition(merits, -n)[-n])
            found.append(near[np.argsort(-merits[near], kind="stable")[:n]])
        return np.array(found)

    def with_meetings(self, bags: Any) -> Self:
        return replace(self, meetings=together(bags, self.top(WORDS_FOR_COHERENCE)))

    def shares(self, bags: Any) -> Floats:
        return fold_in(bags, self.chances, self.alpha)

    def draw_shares(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.dirichlet(self.alpha, n)

    def completed(self, bags: Any) -> tuple[Floats, Longs]:
        """For each document: the log probability of one half given the other, and its length."""
        seen, unseen = halves(bags)
        return log_probabilities(unseen, self.chances, self.shares(seen)), unseen.sum(axis=1)
