"""Choosing the number of topics by the perplexity of held-out documents."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tunbridge.runtime.errors import InputError
from tunbridge.runtime.kernel import Floats
from tunbridge.topics.bags import fingerprints, n_filled
from tunbridge.topics.fitted import Topics

_LADDER = (1, 2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200)
_HELD_OUT = 5  # one document in this many
_MOST_TOKENS = 1_000_000
_WORTHWHILE = 0.01  # nats a token
_EXACT_BELOW = 30


def choose_count(
    bags: Any, fit: Callable[[Any, int], Topics], least: int
) -> tuple[int, dict[int, float]]:
    """The fewest topics that are as good as the best, and the perplexity of each number tried."""
    marks = fingerprints(bags)  # by content, so that copies of a document stay together
    used = marks // _HELD_OUT % -(-bags.sum() // _MOST_TOKENS) == 0
    held = marks % _HELD_OUT == 1
    training, test = bags[used & ~held], bags[used & held]
    if not training.nnz or n_filled(test) < 3:
        raise InputError("There are too few documents to choose n_topics from. Give a number.")
    scores: dict[int, Floats] = {}

    def attempt(count: int) -> None:
        log_probabilities, lengths = fit(training, count).completed(test)
        scores[count] = log_probabilities / lengths.sum()

    def fewest() -> int:
        best = max(scores.values(), key=np.sum)
        losses = {count: best - own for count, own in sorted(scores.items())}
        errors = {count: loss.std() * np.sqrt(len(loss)) for count, loss in losses.items()}
        return next(n for n, loss in losses.items() if loss.sum() <= max(_WORTHWHILE, errors[n]))

    for count in (least, *(count for count in _LADDER if count > least)):
        attempt(count)
        if sum(tried > fewest() for tried in scores) >= 2:
            break
    while (high := fewest()) <= _EXACT_BELOW and high > least and high - 1 not in scores:
        attempt((high + max(count for count in scores if count < high)) // 2)
    return fewest(), {count: float(np.exp(-own.sum())) for count, own in sorted(scores.items())}
