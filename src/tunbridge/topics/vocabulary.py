"""The words that a model knows, and the rules by which a word gets in."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.settings import one_of, proportion, whole_number
from tunbridge.topics.bags import as_bags
from tunbridge.topics.corpus import Corpus, Form, Usage, words_in

_WITH_A_SUBJECT = "amount bill cry detail empty fire interest mill serious system thick thin"
_ALSO_EMPTY = (
    "ain aren couldn did didn does doesn doing don hadn hasn haven having isn just ll said say "
    "says shall shouldn ve wasn weren won wouldn"
)
ENGLISH = ENGLISH_STOP_WORDS - set(_WITH_A_SUBJECT.split()) | set(_ALSO_EMPTY.split())
_UBIQUITOUS, _FEW = 0.9, 0.05  # shares of the documents, and of the words
_DOCUMENTS_FOR_A_HIGHER_FLOOR = (100, 1000)
_MOST_WAITING = 1_000_000


class Sieve(NamedTuple):
    """A model's settings. The automatic ones leave token lists and counts as they are."""

    stop_words: str | Collection[str] | None
    min_df: int | str
    max_df: float | str
    max_words: int | str

    def stopped(self, words: Sequence[Hashable], form: Form) -> Any:
        raw, listed = form == "texts", () if self.stop_words is None else self.stop_words
        if isinstance(listed, str) or not np.iterable(listed):
            one_of("stop_words, unless a list or None,", listed, ["auto", "english"])
            listed = ENGLISH if raw or listed == "english" else ()
        stops = set(words_in(listed) if raw else listed)
        numbers = raw and self.stop_words is not None
        return np.array([w in stops or (numbers and str(w).isdigit()) for w in words], bool)

    def floor(self, n_documents: int, form: Form) -> int:
        if self.min_df != "auto":
            return whole_number("min_df, unless 'auto',", self.min_df)
        higher = sum(n_documents >= n for n in _DOCUMENTS_FOR_A_HIGHER_FLOOR)
        return {"texts": 1 + higher, "tokens": 1, "counts": 0}[form]

    def too_common(self, spread: Any, n_documents: int, form: Form) -> Any:
        if isinstance(self.max_df, Integral):
            return spread > whole_number("max_df", self.max_df, least=2)
        if self.max_df != "auto":
            share = 1 if self.max_df == 1 else proportion("max_df, unless 'auto',", self.max_df)
            return spread > share * n_documents
        common = (spread > _UBIQUITOUS * n_documents) & (form == "texts") & (n_documents >= 20)
        return common & (common.sum() <= _FEW * np.count_nonzero(spread))

    def room(self, form: Form) -> int | None:
        if self.max_words != "auto":
            return whole_number("max_words, unless 'auto',", self.max_words)
        return 50_000 if form == "texts" else None


@dataclass(frozen=True)
class Vocabulary:
    form: Form
    words: tuple[Hashable, ...] = ()
    columns: tuple[Hashable, ...] | None = None  # of a matrix; by default, the words
    too_common: tuple[Hashable, ...] = ()
    closed: bool = False

    @classmethod
    def empty(cls, corpus: Corpus | Usage, given: Any) -> "Vocabulary":
        """`given` names the columns of a matrix, or else lists the only words wanted."""
        names = None if given is None else _in_order(given, corpus)
        if corpus.words is None:
            return cls(corpus.form, columns=names or tuple(range(corpus.width)))
        if names is None:
            return cls(
                corpus.form, columns=tuple(corpus.words) if corpus.form == "counts" else None
            )
        return cls(corpus.form, names, closed=True)

    @cached_property
    def places(self) -> dict[Hashable, int]:
        return {word: place for place, word in enumerate(self.words)}

    @cached_property
    def never_in_texts(self) -> list[Hashable]:
        found = set(words_in(self.words))
        return [word for word in self.words if word not in found]

    def words_of(self, corpus: Corpus | Usage, owner: str) -> Sequence[Hashable]:
        columns, width = self.columns or self.words, corpus.width
        if (own := corpus.words) is not None:
            if not own or not self.words or _kinds(own) & _kinds(self.words):
                return own
            named = self.closed or self.columns
            numbers = [j for j in own if isinstance(j, int) and 0 <= j < len(columns)]
            if named and len(numbers) == len(own):
                return [columns[j] for j in numbers]
            raise InputError(
                f"{owner} knows words such as {self.words[0]!r}, but these documents have "
                f"{own[-1]!r}. To name columns or word numbers, fit with a vocabulary= that has "
                "them all, from 0."
            )
        if width != len(columns):
            raise InputError(
                f"X has {width} features, but {owner} is expecting {len(columns)} features as "
                "input: a column for each word."
            )
        return columns

    def count(self, corpus: Corpus, owner: str) -> Any:
        """Bags of the known words."""
        places = np.array([self.places.get(w, -1) for w in self.words_of(corpus, owner)], np.int32)
        if corpus.form == "texts" and (self.closed or self.form != "texts") and self.never_in_texts:
            warn(
                DataNotice(
                    f"Texts are split into plain words in lower case, so they never have "
                    f"{quoted(self.never_in_texts)}. Pass lists of words or counts to use those."
                )
            )
        if np.array_equal(places, np.arange(len(self.words))):
            return corpus.bags
        known = np.flatnonzero(places >= 0)
        cells = np.ones(len(known), np.int32), (known, places[known])
        return as_bags(corpus.bags @ scipy.sparse.csr_array(cells, (len(places), len(self.words))))


def _in_order(given: Any, corpus: Corpus | Usage) -> tuple[Hashable, ...]:
    """From a list, scikit-learn's mapping of words to columns, or gensim's of columns to words."""
    if isinstance(given, str) or not np.iterable(given):
        raise InputError(f"vocabulary is a list of words; got {given!r:.40}.")
    if isinstance(given, pd.Series) and given.index.inferred_type == "string":
        given = given.to_dict()
    if isinstance(given, Mapping):
        numbers = range(len(given))
        at = {j: w for w, j in given.items()} if set(given.values()) == set(numbers) else given
        if set(at) != set(numbers):
            raise InputError("A vocabulary that is a mapping must number its words 0, 1, 2 and on.")
        given = [at[j] for j in numbers]
    elif isinstance(given, set | frozenset):
        if corpus.words is None or _kinds(corpus.words) == {False}:
            raise InputError("A set has no order, so it cannot name columns or word numbers.")
        given = sorted(given, key=str)
    names = tuple(word.item() if isinstance(word, np.generic) else word for word in given)
    if not names:
        raise InputError("The vocabulary is empty.")
    if repeated := [word for word, count in Counter(names).items() if count > 1]:
        raise InputError(f"The vocabulary lists {quoted(repeated)} more than once.")
    return names


def _kinds(words: Sequence[Hashable]) -> set[bool]:
    return {isinstance(words[0], str), isinstance(words[-1], str)}


@dataclass(frozen=True)
class Waiting:
    """How many documents have had each word that is still too rare to be let in."""

    spread: dict[Hashable, int] = field(default_factory=dict)


def grown(
    vocabulary: Vocabulary,
    waiting: Waiting,
    usage: Usage,
    sieve: Sieve,
    n_before: int,
    owner: str,
) -> tuple[Vocabulary, Waiting]:
    """With the new words of a corpus that pass, after `n_before` other documents."""
    if vocabulary.closed:
        return vocabulary, waiting
    words, (_, form, spread, n_documents) = vocabulary.words_of(usage, owner), usage
    new = ~sieve.stopped(words, form) & ~np.array([w in vocabulary.places for w in words], bool)
    if n_before:
        barred = set(vocabulary.too_common)
        new &= ~np.array([word in barred for word in words], bool)
    else:
        common = new & sieve.too_common(spread * new, n_documents, form)
        vocabulary = replace(vocabulary, too_common=tuple(compress(words, common)))
        new &= ~common

    each = compress(zip(words, spread.tolist(), strict=True), new)
    seen = {word: waiting.spread.get(word, 0) + count for word, count in each}
    floor, room = sieve.floor(n_before + n_documents, form), sieve.room(form)
    passed = [word for word, count in seen.items() if count >= floor]
    if room is not None and len(passed) > (room := max(room - len(vocabulary.words), 0)):
        commonest = set(sorted(passed, key=seen.__getitem__, reverse=True)[:room])
        passed = [word for word in passed if word in commonest]
    rare = {word: count for word, count in seen.items() if 0 < count < floor}
    earlier = waiting.spread if len(waiting.spread) < _MOST_WAITING else {}
    return replace(vocabulary, words=(*vocabulary.words, *passed)), Waiting(earlier | rare)
