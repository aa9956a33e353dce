"""Whatever holds the user's documents, as counts of its own words."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse

from tunbridge.data.documents import Documents
from tunbridge.data.pieces import collected
from tunbridge.data.source import NUMERIC, Coded, Source, frame_of_mapping, read
from tunbridge.data.words import Texts
from tunbridge.runtime.errors import DataNotice, InputError, quoted, warn
from tunbridge.runtime.kernel import Longs
from tunbridge.topics.bags import as_bags

Form: TypeAlias = Literal["texts", "tokens", "counts"]
_ROWS_OF_A_NUMBERING = 20  # in fewer, counts might run 1, 2, 3 by chance
_SPACES_IN_A_TEXT = 4  # more than a phrase has


class Usage(NamedTuple):
    """How many documents have each word."""

    words: Sequence[Hashable] | None
    form: Form
    spread: Longs
    n_documents: int

    @property
    def width(self) -> int:
        return len(self.spread)


class Corpus(NamedTuple):
    bags: Any
    words: Sequence[Hashable] | None  # None for a matrix, whose columns have no names
    form: Form

    @property
    def width(self) -> int:
        return int(self.bags.shape[1])

    @property
    def usage(self) -> Usage:
        return Usage(self.words, self.form, self.bags.count_nonzero(axis=0), self.bags.shape[0])


def read_corpus(documents: Any, known: Form | None = None) -> Corpus:
    """`known` is the form that a model was fitted on, which tells how to take lists of numbers."""
    if isinstance(documents, Corpus):
        return documents
    if isinstance(documents, str | bytes) or hasattr(documents, "__fspath__"):
        raise InputError("This is one string. Pass a list of texts, or tb.read_documents(path).")
    if isinstance(documents, Documents):
        corpus = read_corpus(documents.contents)
        return corpus._replace(words=documents.vocabulary or corpus.words)
    documents = listed(documents)
    return (
        _from_list(documents, known)
        if isinstance(documents, list)
        else _from_table(read(documents))
    )


def listed(documents: Any) -> Any:
    """A list, if this holds one document after another. Tables and matrices stay as they are."""
    documents = collected(documents)
    if isinstance(documents, dict) and _holds_columns_of_text(documents):
        documents = frame_of_mapping(documents)
    if nw.dependencies.is_into_dataframe(documents) and documents.shape[1] == 1:
        column = nw.from_native(documents, eager_only=True)[:, 0]
        documents = documents if column.dtype.is_numeric() else column.to_list()
    if isinstance(documents, pd.Series) and documents.isna().all():  # pandas makes these floats
        return [None] * len(documents)
    shape, kind = (
        getattr(documents, "shape", ()),
        getattr(getattr(documents, "dtype", 0), "kind", "O"),
    )
    of_words = kind in "US" and shape[1:] > (1,)
    if (len(shape) > 1 and not of_words) or kind in NUMERIC:
        return documents
    if isinstance(documents, Mapping):
        return list(documents.values())
    for method in ("to_list", "to_pylist", "tolist"):
        if hasattr(documents, method):
            return getattr(documents, method)()
    whole = isinstance(documents, str | bytes | Corpus | Documents) or not isinstance(
        documents, Iterable
    )
    return documents if whole else list(documents)


def _holds_columns_of_text(documents: dict[Any, Any]) -> bool:
    """Rather than each document's words, by its name."""
    columns = documents.values()
    if not all(isinstance(own, list | np.ndarray | pd.Series) for own in columns):
        return False
    return len(set(map(len, columns))) == 1 and any(
        2 * sum(isinstance(cell, str) and cell.count(" ") > 1 for cell in own) > len(own)
        for own in columns
    )


def batches(documents: Iterable[Any], size: int, opening: int) -> Iterator[Any]:
    """The first grows to `opening` tokens, since the words and the topics are chosen from it."""
    stream = iter(documents)
    first = list(itertools.islice(stream, size))
    while (corpus := read_corpus(first)).bags.sum() < opening and (
        more := list(itertools.islice(stream, len(first)))
    ):
        first += more
    yield corpus
    while batch := list(itertools.islice(stream, size)):
        yield batch


def _from_table(source: Source) -> Corpus:
    if not source.width:
        raise InputError(
            f"X has 0 feature(s) (shape=({source.n_rows}, 0)) while a minimum of 1 is required."
        )
    if source.matrix is not None:
        return _from_counts(source.matrix, source.names)
    columns = [source.cells(column) for column in range(source.width)]
    worded = [source.name(j) for j, cells in enumerate(columns) if isinstance(cells, Coded)]
    if worded and source.width == 1:
        return _from_texts(source)
    if worded:
        raise InputError(
            f"A table must hold only counts. Pass its text alone, as in frame[{worded[-1]!r}]."
        )
    parts = [scipy.sparse.csc_array(np.asarray(cells, float)[:, None]) for cells in columns]
    return _from_counts(scipy.sparse.hstack(parts), source.names)


def _from_counts(matrix: Any, names: Sequence[Hashable] | None) -> Corpus:
    bags, n_rows = as_bags(matrix), matrix.shape[0]
    if names is None or n_rows < _ROWS_OF_A_NUMBERING:
        return Corpus(bags, names, "counts")
    full = np.flatnonzero(bags.count_nonzero(axis=0) >= n_rows - 1)
    numbering = np.zeros(len(names), bool)
    numbering[full] = (np.diff(np.sort(bags[:, full].toarray(), axis=0), axis=0) == 1).all(axis=0)
    if numbering.any():
        aside = quoted(itertools.compress(names, numbering))
        warn(DataNotice(f"Set aside as identifiers: {aside}."))
        bags, names = as_bags(bags[:, ~numbering]), tuple(itertools.compress(names, ~numbering))
    return Corpus(bags, names, "counts")


def _from_list(documents: list[Any], known: Form | None) -> Corpus:
    documents = [None if pd.api.types.is_scalar(d) and pd.isna(d) else d for d in documents]
    if any(isinstance(document, bytes) for document in documents):
        raise InputError("The documents are bytes. Decode them, as in text.decode('utf-8').")
    if any(isinstance(document, str) for document in documents):
        if not all(map(pd.api.types.is_scalar, documents)):
            raise InputError("Some documents are texts and others are lists. Give all in one form.")
        texts = [None if document is None else str(document) for document in documents]
        return _from_texts(read(pd.Series(texts, dtype=object)))
    documents = [() if document is None else document for document in documents]
    for row, document in enumerate(documents):
        if not hasattr(document, "__len__") or getattr(document, "ndim", 1) != 1:
            raise InputError(f"Document {row} is {document!r:.40}, not a text or a list of words.")

    first = next((next(iter(document)) for document in documents if len(document)), None)
    if isinstance(first, int | float | np.number) and len(set(map(len, documents))) == 1:
        if known == "counts" or isinstance(first, float | np.floating):
            return _from_table(read(documents))
        if known is None and len(documents) > 1:
            warn(
                DataNotice("Lists of numbers are read as words. If they are counts, use an array.")
            )
    paired = isinstance(first, tuple | list) and len(first) == 2 and isinstance(first[1], Real)
    keyed = any(isinstance(document, Mapping) for document in documents)
    corpus = _from_tokens(documents, paired and not keyed)
    worded = [word for word in corpus.words or () if isinstance(word, str)]
    long = [word for word in worded if word.count(" ") >= _SPACES_IN_A_TEXT]
    if 2 * len(long) > len(worded):
        warn(
            DataNotice(
                f"Each item of a list is one word, even {quoted(long[:1])}. If these are texts, "
                "pass them alone, in one flat list."
            )
        )
    return corpus


def words_in(phrases: Iterable[Any]) -> Sequence[Hashable]:
    """The words that these would give if they stood in a text."""
    return read_corpus([" ".join(map(str, phrases))]).words or ()


def _from_texts(source: Source) -> Corpus:
    texts = Texts(source, 0)
    words = sorted(texts.words)
    return Corpus(as_bags(texts.count({w: j for j, w in enumerate(words)})), words, "texts")


def _from_tokens(documents: list[Any], paired: bool) -> Corpus:
    """A document is its words, a mapping from word to count, or gensim's pairs of those."""
    bounds = np.append(0, np.cumsum([len(document) for document in documents], dtype=np.int64))
    tokens = np.fromiter(itertools.chain.from_iterable(documents), object, bounds[-1])
    counts: Any = np.ones(len(tokens), np.int32)
    try:
        if paired:
            tokens, counts = (np.array(part, object) for part in zip(*tokens, strict=True))
        elif any(isinstance(document, Mapping) for document in documents):
            counts = np.array([d[word] for d in documents for word in d])
        codes, distinct = pd.factorize(tokens, sort=True)
        cells = np.where(codes < 0, 0, counts).astype(float), codes.clip(0), bounds
    except (TypeError, ValueError, IndexError):
        raise InputError("A document's words must each be a string or a number.") from None
    words = [word.item() if isinstance(word, np.generic) else word for word in distinct]
    bags = as_bags(scipy.sparse.csr_array(cells, shape=(len(documents), max(len(words), 1))))
    return Corpus(bags if words else bags[:, :0], words, "tokens")
