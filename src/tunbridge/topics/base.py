"""What every topic model does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from tunbridge.data.pieces import by_partition, is_spread
from tunbridge.runtime.errors import DataNotice, FitWarning, InputError, warn
from tunbridge.runtime.kernel import Floats, Longs
from tunbridge.runtime.progress import progress_bar
from tunbridge.runtime.settings import (
    Seed,
    fit_seed,
    generator,
    non_negative,
    one_of,
    positive,
    whole_number,
)
from tunbridge.topics.bags import fingerprints, n_filled
from tunbridge.topics.coherence import mean_npmi, together
from tunbridge.topics.corpus import Usage, read_corpus
from tunbridge.topics.drawing import draw_documents
from tunbridge.topics.fitted import WORDS_FOR_COHERENCE, Topics
from tunbridge.topics.gibbs import Pace
from tunbridge.topics.vocabulary import Sieve, Vocabulary, Waiting, grown

MOST_TOPICS = 5_000
MOST_CELLS = 10**9  # of the count tables


class NoWordsError(InputError):
    """There is nothing to learn from, which in a stream may yet change."""


class TopicModel(TransformerMixin, BaseEstimator, ABC):
    vocabulary: Any
    stop_words: str | Collection[str] | None
    min_df: int | str
    max_df: float | str
    max_words: int | str
    max_iter: int
    tol: float
    random_state: Seed
    progress: bool
    fit_: Topics
    column_: Hashable  # of the table that the command read, for it to predict from the same

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        tags.input_tags.categorical = True  # how scikit-learn says whole numbers
        return tags

    @abstractmethod
    def _learn(self, bags: Any, vocabulary: Vocabulary, pace: Pace) -> dict[str, Any]:
        """The learned attributes, `fit_`, `n_iter_` and `converged_` among them."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from raw texts, lists of words, or a matrix of counts with a row a document."""
        corpus = read_corpus(X)
        vocabulary, _ = self._first_words(corpus.usage)
        return self._become(self._learned(vocabulary.count(corpus, self._name), vocabulary))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        if is_spread(X):
            return self.fit(X).transform(X)
        corpus = read_corpus(X)
        return self.fit(corpus)._fitted.shares(self._bags(corpus))

    @property
    def _name(self) -> str:
        return type(self).__name__

    @property
    def _sieve(self) -> Sieve:
        return Sieve(self.stop_words, self.min_df, self.max_df, self.max_words)

    def _first_words(self, usage: Usage) -> tuple[Vocabulary, Waiting]:
        if not usage.spread.any():
            raise NoWordsError(
                "There are no words in these documents. In a text, a word is two or more letters "
                "or digits."
            )
        empty = Vocabulary.empty(usage, self.vocabulary)
        return grown(empty, Waiting(), usage, self._sieve, 0, self._name)

    def _learned(self, bags: Any, vocabulary: Vocabulary) -> dict[str, Any]:
        if not bags.nnz:
            raise NoWordsError(
                "No word is left: each is a stop word, too rare or too common. See stop_words, "
                "min_df and max_df."
            )
        limits = whole_number("max_iter", self.max_iter), non_negative("tol", self.tol)
        rng = np.random.default_rng(fit_seed(self.random_state))
        with progress_bar("Sampling topics", None, self.progress) as advance:
            learned = self._learn(bags, vocabulary, Pace(*limits, rng, advance))
        if self.tol and not learned["converged_"]:
            warn(
                FitWarning(f"The topics had not settled in {self.max_iter} sweeps. Raise max_iter.")
            )
        return learned | {"fit_": learned["fit_"].with_meetings(bags)}

    def _become(self, learned: dict[str, Any]) -> Self:
        for name in [name for name in vars(self) if name.endswith("_") or name == "_stream"]:
            delattr(self, name)
        self.__dict__.update(learned)
        return self

    @property
    def _fitted(self) -> Topics:
        if "fit_" not in vars(self):
            raise NotFittedError(f"This {self._name} is not fitted: call fit.")
        return self.fit_

    def _bags(self, X: Any) -> Any:
        vocabulary = self._fitted.vocabulary
        corpus = read_corpus(X, vocabulary.form)
        bags = vocabulary.count(corpus, self._name)
        if corpus.bags.nnz and not bags.nnz:
            warn(DataNotice("The model knows none of the words of these documents."))
        return bags

    @property
    def topics_(self) -> Floats:
        """Topics by words. Each row sums to 1."""
        return self._fitted.probabilities

    @property
    def vocabulary_(self) -> NDArray[np.object_]:
        """The word of each column of `topics_`."""
        return np.fromiter(self._fitted.vocabulary.words, object)

    @property
    def weights_(self) -> Floats:
        """Each topic's share of the training tokens."""
        return self._fitted.sizes / self._fitted.sizes.sum()

    @property
    def n_topics_(self) -> int:
        return len(self._fitted.eta)

    @property
    def alpha_(self) -> Floats:
        return self._fitted.alpha.copy()

    @property
    def eta_(self) -> Floats:
        return self._fitted.eta.copy()

    @property
    def n_features_in_(self) -> int:
        vocabulary = self._fitted.vocabulary
        return len(vocabulary.columns or vocabulary.words)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        return np.array([f"topic_{k}" for k in range(self.n_topics_)], object)

    @by_partition
    def transform(self, X: Any) -> Floats:
        """Documents by topics: expected shares. With no known word, they are the prior mean."""
        return self._fitted.shares(self._bags(X))

    def top_words(self, n: int = 10, relevance: float = 1.0) -> list[list[Hashable]]:
        """Each topic's likeliest words. A `relevance` near 0.6 favours those peculiar to it."""
        if non_negative("relevance", relevance) > 1:
            raise InputError(f"relevance must be from 0 to 1; got {relevance!r}.")
        return self.vocabulary_[self._fitted.top(whole_number("n", n), relevance)].tolist()

    def typical_documents(self, X: Any, n: int = 5) -> Longs:
        """Topics by ranks: the rows in which each topic has its largest share, without repeats."""
        bags = self._bags(X)
        return most_typical(bags, self._fitted.shares(bags), whole_number("n", n))

    def score(self, X: Any, y: Any = None) -> float:
        """The log probability a token of half of each document, given its other half."""
        scores, lengths = self._fitted.completed(self._bags(X))
        if not lengths.any():
            raise InputError("These documents have no word that the model knows.")
        return float(scores.sum() / lengths.sum())

    def perplexity(self, X: Any) -> float:
        """`exp(-score)`. On documents that the model has not seen, lower is better."""
        return float(np.exp(-self.score(X)))

    def coherence(self, X: Any = None, n_words: int = 10, per_topic: bool = False) -> Any:
        """The mean NPMI of pairs of top words, from -1 to 1, in `X` or the training documents."""
        fit = self._fitted
        top = fit.top(whole_number("n_words", n_words, least=2))
        if X is not None:
            bags = self._bags(X)
            both, n_documents = together(bags, top), n_filled(bags)
        elif fit.meetings is None or n_words > WORDS_FOR_COHERENCE:
            raise InputError(
                f"Give coherence some documents: without them it needs a model made by one fit, "
                f"and n_words of at most {WORDS_FOR_COHERENCE}."
            )
        else:
            both, n_documents = fit.meetings[:, :n_words, :n_words], fit.n_documents
        scores = mean_npmi(both, n_documents, self.vocabulary_[top])
        return scores if per_topic else float(scores.mean())

    def sample(self, n: int = 1, length: int | None = None, random_state: Seed = None) -> Any:
        """New documents, in the form of the training ones. By default their lengths are Poisson."""
        fit, n = self._fitted, whole_number("n", n, least=0)
        rng = generator(self.random_state if random_state is None else random_state)
        if length is not None:
            return draw_documents(fit, np.full(n, whole_number("length", length, least=0)), rng)
        return draw_documents(fit, rng.poisson(fit.sizes.sum() / fit.n_documents, n), rng)


def most_typical(bags: Any, shares: Floats, n: int) -> Longs:
    rows = np.sort(np.unique(fingerprints(bags), return_index=True)[1])
    rows = rows[np.diff(bags.indptr)[rows] > 0]
    return np.array([rows[np.argsort(-own[rows], kind="stable")[:n]] for own in shares.T])


def _concentration(name: str, value: Any) -> float:
    if not 1e-10 <= positive(name, value) <= 1e10:  # kernels multiply two of them in float32
        raise InputError(f"{name} must be from 1e-10 to 1e10; got {value!r}.")
    return float(value)


def unless_auto(name: str, value: Any, check: Callable[[str, Any], Any] = _concentration) -> Any:
    """A checked setting, or None where it is to be learned."""
    if isinstance(value, str):
        one_of(f"{name}, unless a number,", value, ["auto"])
        return None
    return check(name, value)


def concentrations(name: str, value: Any, n: int) -> Floats | None:
    """From "auto", one number for all, or `n` of them."""
    if np.ndim(value) == 0:
        return None if (one := unless_auto(name, value)) is None else np.full(n, one)
    if len(value) != n:
        raise InputError(f"{name} must be one number or {n}; got {len(value)}.")
    return np.array([_concentration(name, each) for each in value])


def topic_count(name: str, value: Any, n_rows: int) -> int:
    """`n_rows` is the height of the count tables."""
    count = whole_number(name, value)
    if count > MOST_TOPICS:
        raise InputError(f"{name} is limited to {MOST_TOPICS:,}; got {count:,}.")
    if count * n_rows > MOST_CELLS:
        raise InputError(
            f"Topics times documents and words is limited to {MOST_CELLS:,}. Lower {name} or "
            "max_words, or use LDA's method='online'."
        )
    return count
