"""How often a topic's top words share documents."""

from typing import Any

import numpy as np

from tunbridge.runtime.errors import DataNotice, quoted, warn
from tunbridge.runtime.kernel import Floats, Longs

_DOCUMENTS_AT_ONCE = 2048


def together(bags: Any, top: Longs) -> Longs:
    """Topics by ranks by ranks: the number of documents that have both of two words of `top`."""
    words, places = np.unique(top, return_inverse=True)
    both = np.zeros((*top.shape, top.shape[1]), np.int64)
    for start in range(0, bags.shape[0], _DOCUMENTS_AT_ONCE):
        cells = bags[start : start + _DOCUMENTS_AT_ONCE][:, words].tocoo()
        bits = np.zeros((len(words), -(-cells.shape[0] // 64)), np.uint64)
        marks = np.uint64(1) << (cells.row % 64).astype(np.uint64)
        np.bitwise_or.at(bits, (cells.col, cells.row // 64), marks)
        own = bits[places.reshape(top.shape)]
        for rank in range(top.shape[1]):
            both[:, rank] += np.bitwise_count(own & own[:, [rank]]).sum(axis=2, dtype=np.int64)
    return both


def mean_npmi(both: Longs, n_documents: int, words: Any) -> Floats:
    """Of each topic's pairs. A pair that never meets scores -1, and one in every document 1."""
    alone = both.diagonal(axis1=1, axis2=2)
    if not alone.all():
        absent = quoted(dict.fromkeys(words[alone == 0].tolist()))
        warn(DataNotice(f"No document has {absent}, so pairs with those words score -1."))
    first, second = np.triu_indices(both.shape[1], 1)
    joint = both[:, first, second] / max(n_documents, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        apart = np.log(alone[:, first] / n_documents) + np.log(alone[:, second] / n_documents)
        scores = np.where(joint == 0, -1, np.where(joint == 1, 1, apart / np.log(joint) - 1))
    return scores.clip(-1, 1).sum(axis=1) / max(len(first), 1)
