"""Represent sets of objects as bitsets of 64-bit words.

A set per state is `[N, W]`, and a relation is `[N, m, W]`: for each X, the set of its Ys. A
quantifier then costs a few words per object instead of m truth values.
"""

import numpy as np


def pack_bits(mask: np.ndarray) -> np.ndarray:
    count = mask.shape[-1]
    padded = np.zeros((*mask.shape[:-1], count + -count % 64), dtype=bool)
    padded[..., :count] = mask
    # Flatten first, since packing along a short axis is many times slower.
    words = np.packbits(padded.ravel(), bitorder="little").view(np.uint64)
    return words.reshape(*mask.shape[:-1], padded.shape[-1] // 64)


def unpack_bits(words: np.ndarray, count: int) -> np.ndarray:
    bits = np.unpackbits(words.ravel().view(np.uint8), bitorder="little").view(bool)
    return bits.reshape(*words.shape[:-1], 64 * words.shape[-1])[..., :count]


def invert_relation(relation: np.ndarray) -> np.ndarray:
    return pack_bits(unpack_bits(relation, relation.shape[1]).transpose(0, 2, 1))


def compose_relations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the relation of all (X, Y) with a Z such that `first(X, Z)` and `second(Z, Y)`.

    The time grows with the pairs in `first`, not with m³.
    """
    count, objects, width = first.shape
    (words,) = (first.ravel() != 0).nonzero()
    (bits,) = unpack_bits(first.ravel()[words], 64 * len(words)).nonzero()
    source, word = np.divmod(words, width)
    first_middle = source - source % objects + 64 * word
    reached = second.reshape(-1, width).take(first_middle[bits >> 6] + (bits & 63), axis=0)
    result = np.zeros((count * objects, width), dtype=np.uint64)
    if len(bits):
        (first_words,) = np.concatenate([[True], source[1:] != source[:-1]]).nonzero()
        result[source[first_words]] = np.bitwise_or.reduceat(
            reached, bits.searchsorted(64 * first_words)
        )
    return result.reshape(first.shape)


def compute_closure(relation: np.ndarray) -> np.ndarray:
    """Return the transitive closure of `relation`. Each iteration doubles the path length."""
    (words,) = (relation.ravel() != 0).nonzero()
    sources, bits = words // relation.shape[2], relation.ravel()[words]
    if (np.diff(sources) > 0).all() and not (bits & (bits - 1)).any():
        return _compute_function_closure(relation, words)
    within, exactly = relation, relation
    while not np.array_equal(further := within | compose_relations(exactly, within), within):
        within, exactly = further, compose_relations(exactly, exactly)
    return within


def _compute_function_closure(relation: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Return the closure by pointer jumping, for a relation with at most one Y per X."""
    count, objects, width = relation.shape
    source, word = np.divmod(words, width)
    bit = np.bitwise_count(relation.ravel()[words] - 1)
    successor = np.arange(count * objects)
    successor[source] = source - source % objects + 64 * word + bit
    within = relation.reshape(-1, width)
    while not np.array_equal(further := within | within.take(successor, axis=0), within):
        within, successor = further, successor[successor]
    return within.reshape(relation.shape)
