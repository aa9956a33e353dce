"""Latent Dirichlet allocation."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Sized
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_hashable, is_list_like
from sklearn.base import clone

from tunbridge.data.pieces import is_spread
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Longs
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import Seed, one_of, whole_number
from tunbridge.topics import online
from tunbridge.topics.bags import n_filled
from tunbridge.topics.base import (
    NoWordsError,
    TopicModel,
    concentrations,
    topic_count,
    unless_auto,
)
from tunbridge.topics.choosing import choose_count
from tunbridge.topics.corpus import Corpus, batches, read_corpus, words_in
from tunbridge.topics.fitted import Topics
from tunbridge.topics.gibbs import FixedNumber, Pace, sample_topics
from tunbridge.topics.rounds import Rounds
from tunbridge.topics.tiles import Tiles
from tunbridge.topics.vocabulary import Vocabulary, Waiting, grown

_GIVEN_TOKENS, _GIVEN_LENGTH = 10_000, 100  # what a given topic counts for, and a document's size


class LDA(TopicModel):
    """Each document mixes a few topics, and each topic is a distribution over words.

    `alpha` is the Dirichlet prior on a document's shares, and `eta` that on a topic's words; each
    is learned if "auto". `n_topics="auto"` chooses by held-out perplexity. `seed_words` lists
    words for the first topics, or maps their names to such lists. Sampling stops once the log
    joint rises by less than `tol` a token and a sweep. With `method="online"` the documents need
    not fit in memory: they may be in Dask, or come from a generator, `batch_size` at a time.
    """

    def __init__(
        self,
        n_topics: int | str = 20,
        alpha: Any = "auto",
        eta: float | str = 0.01,
        *,
        seed_words: Mapping[str, Sequence[Hashable]] | Sequence[Sequence[Hashable]] | None = None,
        method: str = "gibbs",
        batch_size: int = 2000,
        max_iter: int = 1000,
        tol: float = 1e-3,
        vocabulary: Any = None,
        stop_words: str | Collection[str] | None = "auto",
        min_df: int | str = "auto",
        max_df: float | str = "auto",
        max_words: int | str = "auto",
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.n_topics, self.alpha, self.eta, self.seed_words = n_topics, alpha, eta, seed_words
        self.method, self.batch_size, self.max_iter, self.tol = method, batch_size, max_iter, tol
        self.vocabulary, self.stop_words = vocabulary, stop_words
        self.min_df, self.max_df, self.max_words = min_df, max_df, max_words
        self.random_state, self.progress = random_state, progress

    @classmethod
    def from_parameters(cls, topics: Any, alpha: Any = 0.1, vocabulary: Any = None) -> Self:
        """From topics by words. With a `vocabulary` it draws lists of words, and else counts."""
        if vocabulary is None and isinstance(topics, pd.DataFrame):
            vocabulary = topics.columns
        try:
            table = np.array(topics, float, ndmin=2)
        except (TypeError, ValueError):
            raise InputError("topics must be numbers, in rows of one length.") from None
        if table.ndim != 2 or (table < 0).any() or not np.allclose(table.sum(axis=1), 1, atol=1e-4):
            raise InputError("topics must be topics by words, with rows that sum to 1.")
        if (weights := concentrations("alpha", alpha, len(table))) is None:
            raise InputError("Give alpha as a number, or one for each topic.")
        unnamed = Corpus(table, None, "counts")
        words = Vocabulary.empty(unnamed, vocabulary).words_of(unnamed, "The vocabulary")
        known = Vocabulary("counts" if vocabulary is None else "tokens", tuple(words))
        counts = np.ascontiguousarray(_GIVEN_TOKENS * table.T, np.float32)
        n_documents = len(table) * _GIVEN_TOKENS // _GIVEN_LENGTH
        fit = Topics(known, counts, np.full(len(table), 1e-12), weights, n_documents, None)
        return cls(len(table), alpha)._become({"fit_": fit})

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from raw texts, lists of words, or a matrix of counts with a row a document."""
        if one_of("method", self.method, ["gibbs", "online"]) == "gibbs":
            return super().fit(X)
        if is_spread(X) or isinstance(X, Sized) or not isinstance(X, Iterable):
            rounds = Rounds.of(X)
            vocabulary, _ = self._first_words(rounds.usage)
            learned = self._learned(rounds.opening(vocabulary), vocabulary)
            with progress_bar("Reading documents", None, self.progress) as advance:
                return self._become(learned | {"fit_": rounds.finished(learned["fit_"], advance)})
        model, size = clone(self), whole_number("batch_size", self.batch_size)
        with progress_bar("Reading documents", None, self.progress) as advance:
            for batch in batches(X, size, online.YOUNG_TOKENS):
                model._absorb(batch)
                advance()
        return self._become({name: v for name, v in vars(model).items() if name.endswith("_")})

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more documents. New words join the end of `vocabulary_`."""
        try:
            self._absorb(X)
        except NoWordsError as error:
            warn(DataNotice(f"{error} The model is not fitted yet."))
        return self

    def _absorb(self, X: Any) -> None:
        fit: Topics | None = vars(self).get("fit_")
        if fit is None:
            corpus = read_corpus(X)
            vocabulary, waiting = self._first_words(corpus.usage)
            stream = online.Stream(waiting, ())
        else:
            corpus = read_corpus(X, fit.vocabulary.form)
            stream = vars(self).get("_stream") or online.Stream(Waiting())
            vocabulary, waiting = grown(
                fit.vocabulary,
                stream.waiting,
                corpus.usage,
                self._sieve,
                fit.n_documents,
                self._name,
            )
        bags = vocabulary.count(corpus, self._name)
        stream, so_far = stream._replace(waiting=waiting).including(bags)
        if fit is not None and so_far is None:
            self.fit_ = online.stepped(fit, vocabulary, bags)
        else:
            learned = self._learned(bags if fit is None else so_far, vocabulary)
            if fit is not None and np.ndim(self.alpha) == 0:
                learned["fit_"] = online.aligned(learned["fit_"], fit, len(self._themes()))
            self._become(learned)
        self._stream = stream

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in super().__getstate__().items() if name != "_stream"}

    def _learn(self, bags: Any, vocabulary: Vocabulary, pace: Pace) -> dict[str, Any]:
        seeds, eta, chosen = self._seeds(vocabulary), unless_auto("eta", self.eta), {}

        def sampled(own: Any, count: Any) -> dict[str, Any]:
            count = topic_count("n_topics", count, sum(own.shape))
            if count < len(seeds):
                raise InputError(f"seed_words has {len(seeds)} topics, but n_topics is {count}.")
            prior = FixedNumber(count, concentrations("alpha", self.alpha, count))
            found = sample_topics(Tiles.of(own), prior, eta, pace, seeds)
            order = np.arange(count)
            if np.ndim(self.alpha) == 0:
                order[len(seeds) :] = len(seeds) + found.largest_first(len(seeds))
            counts, etas = found.counts.take(order, axis=1), np.full(count, found.eta)
            fit = Topics(vocabulary, counts, etas, found.alpha[order], n_filled(own), None)
            return {"fit_": fit, "n_iter_": found.n_sweeps, "converged_": found.converged}

        count = unless_auto("n_topics", self.n_topics, whole_number)
        if count is None:
            count, chosen["perplexities_"] = choose_count(
                bags, lambda own, count: sampled(own, count)["fit_"], max(len(seeds), 1)
            )
        return sampled(bags, count) | chosen

    @property
    def selection_(self) -> pd.Series:
        """With `n_topics="auto"`, the held-out perplexity of each number tried."""
        return pd.Series(self.perplexities_, name="perplexity").rename_axis("n_topics")

    def _themes(self) -> dict[str, Sequence[Hashable]]:
        given = () if self.seed_words is None else self.seed_words
        numbered = enumerate(given if np.iterable(given) else [given])
        themes = given if isinstance(given, Mapping) else {f"topic_{k}": w for k, w in numbered}
        if not all(
            is_list_like(words) and all(map(is_hashable, words)) for words in themes.values()
        ):
            raise InputError(
                "seed_words has a list of words for each topic, as in [['rain', 'sun']]."
            )
        return dict(themes)

    def _seeds(self, vocabulary: Vocabulary) -> list[Longs]:
        seeds = []
        for name, words in self._themes().items():
            spelled = words_in(words) if vocabulary.form == "texts" else list(words)
            unknown = [word for word in spelled if word not in vocabulary.places]
            if len(unknown) == len(spelled):
                raise InputError(
                    f"No seed word of {name!r} is in the vocabulary: {quoted(words)}. Each is "
                    "absent, too rare, too common or a stop word."
                )
            if unknown:
                warn(DataNotice(f"The seed words {quoted(unknown)} are not in the vocabulary."))
            seeds.append(np.unique([vocabulary.places[w] for w in spelled if w not in unknown]))
        return seeds

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        names, seeded = super().get_feature_names_out(), list(map(str, self._themes()))
        names[: len(seeded)] = seeded
        return names
