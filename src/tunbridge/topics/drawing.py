"""The generative process."""

from typing import Any

import numpy as np
import scipy.sparse

from tunbridge.runtime.kernel import Longs
from tunbridge.topics.fitted import Topics


def draw_documents(topics: Topics, lengths: Longs, rng: np.random.Generator) -> Any:
    """In the form that the model was fitted on."""
    by_topic = rng.multinomial(lengths, topics.draw_shares(len(lengths), rng)).T
    rows = np.repeat(np.tile(np.arange(len(lengths)), len(by_topic)), by_topic.ravel())
    each = zip(topics.probabilities, by_topic.sum(axis=1), strict=True)
    drawn = np.concatenate([rng.choice(len(chances), count, p=chances) for chances, count in each])
    vocabulary = topics.vocabulary
    if vocabulary.form == "counts":
        columns = {word: j for j, word in enumerate(vocabulary.columns or vocabulary.words)}
        for word in vocabulary.words:
            columns.setdefault(word, len(columns))
        places = np.array([columns[word] for word in vocabulary.words])
        cells = np.ones(len(rows), np.int64), (rows, places[drawn])
        return scipy.sparse.csr_array(cells, (len(lengths), len(columns)))
    tokens = np.fromiter(vocabulary.words, object)[drawn[np.argsort(rows + rng.random(len(rows)))]]
    documents = [piece.tolist() for piece in np.split(tokens, np.cumsum(lengths))[:-1]]
    return [" ".join(words) for words in documents] if vocabulary.form == "texts" else documents
