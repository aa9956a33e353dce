"""The compiled loops that count tables and weigh them.

A small table is counted on bitsets, sixty-four rows to a word, and a large one row by row. `facts`
has a column for each variable.
"""

import numpy as np

from tunbridge.networks.rows import MISSING
from tunbridge.runtime.exponential import log_gamma, log_positive
from tunbridge.runtime.kernel import (
    FlagMatrix,
    IntMatrix,
    IntVector,
    OutIntVector,
    OutMatrix,
    OutStack,
    OutVector,
    OutWordMatrix,
    Vector,
    WordMatrix,
    inlined,
    kernel,
)

_SIZE, _FIRST_SHARE, _FIRST_BIT, _HAS_GAPS = range(4)  # the rows of `facts`
_SHIFTS, _EVERY_ROW = 0, 1  # the first two rows of the bitsets
_MOST_BIT_CELLS = 256
_WORDS_PER_ROW = 4  # how many words are counted in the time that one row is tallied
_TERMS_AT_ONCE = 8


@inlined
def _ones(word: np.uint64) -> np.uint64:
    """LLVM knows this idiom, and puts the processor's own instruction in its place."""
    pairs, nibbles = np.uint64(0x3333333333333333), np.uint64(0x0F0F0F0F0F0F0F0F)
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & nibbles
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@inlined
def _weight_in_both(masks: WordMatrix, cell: int, bits: WordMatrix, state: int) -> float:
    total = np.uint64(0)
    for word in range(bits.shape[1]):
        total += _ones(masks[cell, word] & bits[state, word]) << bits[_SHIFTS, word]
    return float(total)


@inlined
def _fill_masks(
    bits: WordMatrix, facts: IntMatrix, family: IntVector, masks: OutWordMatrix
) -> None:
    """The rows in each cell. Each node splits the cells so far, which lie from `source` on."""
    n_cells, source = 1, _MOST_BIT_CELLS * (len(family) % 2)
    for word in range(bits.shape[1]):
        masks[source, word] = bits[_EVERY_ROW, word]
    for node in family:
        size, target = facts[_SIZE, node], _MOST_BIT_CELLS - source
        for cell in range(n_cells):
            for state in range(size):
                whole, part = masks[source + cell], masks[target + cell * size + state]
                own = bits[facts[_FIRST_BIT, node] + state]
                for word in range(len(own)):
                    part[word] = whole[word] & own[word]
        n_cells, source = n_cells * size, target


@inlined
def _place_rows(codes: IntMatrix, sizes: IntVector, nodes: IntVector, cells: OutIntVector) -> None:
    for row in range(len(cells)):
        cells[row] = 0
    for node in nodes:
        size, column = sizes[node], codes[node]
        for row in range(len(cells)):
            cell, code = cells[row], column[row]
            cells[row] = MISSING if (cell | code) < 0 else cell * size + code


@kernel
def find_cells(codes: IntMatrix, sizes: IntVector, nodes: IntVector, cells: OutIntVector) -> None:
    _place_rows(codes, sizes, nodes, cells)


@inlined
def _fill_priors(
    facts: IntMatrix, shares: Vector, family: IntVector, without: int, priors: OutVector
) -> None:
    """Each cell's share of the prior, split in place from the last to the first."""
    priors[0], n_cells = 1.0, 1
    for node in family:
        size, own = facts[_SIZE, node], shares[facts[_FIRST_SHARE, node] :]
        for cell in range(n_cells - 1 if node != without else -1, -1, -1):
            for state in range(size - 1, -1, -1):
                priors[cell * size + state] = priors[cell] * own[state]
        n_cells *= size if node != without else 1


@inlined
def _listed(terms: OutMatrix, n_terms: int, count: float, prior: float, sign: float) -> int:
    """Always write, sometimes advance: a branch here would be mispredicted."""
    place = np.uint64(n_terms)
    terms[0, place], terms[1, place], terms[2, place] = count, prior, sign
    return n_terms + (count > 0)


@inlined
def _compare(
    counts: Vector,
    priors: Vector,
    n_states: int,
    shares: Vector,
    prior_rows: float,
    terms: OutMatrix,
    found: OutVector,
) -> None:
    """`counts` is the parent's states by the cells of `priors`, the child's states running last.

    Finds the rise in the log evidence or, with no `prior_rows`, the G statistic.
    """
    n_cells, n_terms = len(priors), 0
    freedom = weight = 0.0
    for start in range(0, n_cells, n_states):
        total = prior = 0.0
        n_columns = n_rows = 0
        for cell in range(start, start + n_states):
            column, own = 0.0, prior_rows * priors[np.uint64(cell)]
            for state in range(len(shares)):
                count = counts[np.uint64(state * n_cells + cell)]
                n_terms = _listed(terms, n_terms, count, own * shares[state], 1.0)
                column += count
            n_terms = _listed(terms, n_terms, column, own, -1.0)
            total, prior, n_columns = total + column, prior + own, n_columns + (column > 0)
        n_terms = _listed(terms, n_terms, total, prior, 1.0)
        for state in range(len(shares) if total > 0 else 0):
            row = 0.0
            for cell in range(start, start + n_states):
                row += counts[np.uint64(state * n_cells + cell)]
            n_terms = _listed(terms, n_terms, row, prior * shares[state], -1.0)
            n_rows += row > 0
        if total > 0:
            weight, freedom = weight + total, freedom + (n_rows - 1) * (n_columns - 1)
    while n_terms % _TERMS_AT_ONCE:
        n_terms = _listed(terms, n_terms, 1.0, 1.0, 0.0)

    rise = 0.0
    for i in range(n_terms if prior_rows else 0):
        rise += terms[2, i] * (log_gamma(terms[0, i] + terms[1, i]) - log_gamma(terms[1, i]))
    for i in range(0 if prior_rows else n_terms):
        rise += 2 * terms[2, i] * terms[0, i] * log_positive(terms[0, i])
    found[0], found[1], found[2] = rise, freedom, weight


@kernel
def links(
    codes: IntMatrix,
    weights: Vector,
    bits: WordMatrix,
    facts: IntMatrix,
    shares: Vector,
    most_cells: int,
    prior_rows: float,
    children: IntVector,
    nodes: IntMatrix,
    held: FlagMatrix,
    asked: FlagMatrix,
    first: int,
    step: int,
    found: OutStack,
) -> None:
    """For every `step`th family, the link to each node that is `asked`."""
    sizes, listed = facts[_SIZE], np.empty(nodes.shape[1] + 1, np.int32)
    masks = np.empty((2 * _MOST_BIT_CELLS, bits.shape[1]), np.uint64)
    cells = np.empty(len(weights), np.int32)
    for number in range(first, len(children), step):
        n_parents, widest, own = 0, 0, nodes[number]
        for slot in range(len(own)):
            listed[n_parents] = own[slot]
            n_parents += held[number, slot]
            widest = max(widest, sizes[own[slot]] * asked[number, slot])
        listed[n_parents] = children[number]
        family, n_cells, has_masks = listed[: n_parents + 1], 1, True
        for node in family:
            n_cells = min(n_cells * sizes[node], most_cells + 1)
            has_masks &= facts[_FIRST_BIT, node] != MISSING and n_cells <= _MOST_BIT_CELLS
        if n_cells > most_cells or not widest:
            continue
        room = min(n_cells * widest, most_cells)
        totals, priors, counts = np.zeros(n_cells), np.empty(n_cells), np.empty(room)
        terms = np.empty((3, min(4 * room, 4 * len(weights)) + _TERMS_AT_ONCE))

        n_filled, has_cells, lacking = 0, not has_masks, MISSING - 1
        if has_masks:
            _fill_masks(bits, facts, family, masks)
            for cell in range(n_cells):
                totals[cell] = _weight_in_both(masks, cell, bits, _EVERY_ROW)
                n_filled += totals[cell] > 0
        else:
            _place_rows(codes, sizes, family, cells)
            for row in range(len(weights)):
                if cells[row] >= 0:
                    totals[np.uint32(cells[row])] += weights[row]

        inner = n_cells  # the cells that one state of the present parent spans
        for slot in range(len(own)):
            node, is_held = own[slot], held[number, slot]
            size, state_bits = sizes[node], facts[_FIRST_BIT, node]
            inner //= size if is_held else 1
            n_rest = n_cells // size if is_held else n_cells
            if not asked[number, slot] or n_rest * size > most_cells:
                continue
            n_counted = size - 1 + facts[_HAS_GAPS, node]  # with no gaps, the last state remains
            is_quicker = n_filled * n_counted * bits.shape[1] <= _WORDS_PER_ROW * len(weights)
            if is_held:
                for outer in range(n_rest // inner):
                    for state in range(size):
                        for i in range(inner):
                            count = totals[(outer * size + state) * inner + i]
                            counts[state * n_rest + outer * inner + i] = count
            elif has_masks and state_bits != MISSING and is_quicker:
                for cell in range(n_cells):
                    remaining = totals[cell]
                    for state in range(size):
                        count = remaining
                        if remaining and state < n_counted:
                            count = _weight_in_both(masks, cell, bits, state_bits + state)
                        counts[state * n_cells + cell], remaining = count, remaining - count
            else:
                if not has_cells:
                    _place_rows(codes, sizes, family, cells)
                    has_cells = True
                for cell in range(n_cells * size):
                    counts[cell] = 0.0
                column = codes[node]
                for row in range(len(weights)):
                    if (cells[row] | column[row]) >= 0:
                        counts[np.uint64(column[row] * n_cells + cells[row])] += weights[row]
            if lacking != (node if is_held else MISSING):
                lacking = node if is_held else MISSING
                _fill_priors(facts, shares, family, lacking, priors)
            own_shares = shares[facts[_FIRST_SHARE, node] :][:size]
            _compare(
                counts,
                priors[:n_rest],
                sizes[children[number]],
                own_shares,
                prior_rows,
                terms,
                found[number, slot],
            )
