"""Latent Dirichlet allocation, by collapsed Gibbs sampling."""

import numpy as np
from numba import njit
from scipy import sparse

from touchline.arrays import Floats, Ints

SWEEPS = 60
TOPIC_PRIOR, WORD_PRIOR = 0.1, 0.05


def word_topics(documents: sparse.csr_array, topics: int, random: np.random.Generator) -> Floats:
    """[word, topic]: the chance of each topic, given the word. 0 for a word in no document."""
    document, word = documents.nonzero()
    topic = random.integers(topics, size=len(word))
    by_document, by_word = (np.zeros((size, topics), np.float32) for size in documents.shape)
    np.add.at(by_document, (document, topic), 1)
    np.add.at(by_word, (word, topic), 1)
    for _ in range(SWEEPS):
        _sweep(document, word, topic, by_document, by_word, random.random(len(word)))
    return by_word / (by_word.sum(axis=1, keepdims=True) + 1)


@njit(nogil=True, cache=True, fastmath=True)
def _sweep(
    document: Ints, word: Ints, topic: Ints, by_document: Floats, by_word: Floats, draws: Floats
) -> None:
    sizes = by_word.sum(axis=0) + WORD_PRIOR * len(by_word)
    ends = np.empty(len(sizes))
    for n in range(len(word)):
        d, w, k = document[n], word[n], topic[n]
        by_document[d, k] -= 1
        by_word[w, k] -= 1
        sizes[k] -= 1
        total = 0.0
        for k in range(len(sizes)):
            total += (by_document[d, k] + TOPIC_PRIOR) * (by_word[w, k] + WORD_PRIOR) / sizes[k]
            ends[k] = total
        k = 0
        while k < len(sizes) - 1 and ends[k] < draws[n] * total:
            k += 1
        topic[n] = k
        by_document[d, k] += 1
        by_word[w, k] += 1
        sizes[k] += 1
