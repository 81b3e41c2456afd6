"""Features of queries, keywords, titles and descriptions: tokens, lengths and similarities."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from touchline.arrays import Floats, Ints
from touchline.ctr.topics import word_topics
from touchline.saved import Array, Saved

TOPICS = (6, 20)
MOST_WORDS, MOST_DOCUMENTS, MOST_COMPARED = 200_000, 20_000, 4


class Tokens(Saved):
    """One column: its distinct texts as sets of words, and each row's text."""

    text: Array
    starts: Array
    words: Array
    vocabulary: int

    @property
    def matrix(self) -> sparse.csr_array:
        ones, shape = np.ones(len(self.words), np.int8), (len(self.starts) - 1, self.vocabulary)
        return sparse.csr_array((ones, self.words, self.starts), shape)


class Language(Saved):
    words: list[str] = []
    idf: Array = np.empty(0)
    topics: list[Array] = []  # [word, topic]

    @classmethod
    def of(cls, columns: Mapping[str, pa.ChunkedArray], random: np.random.Generator) -> Self:
        if not columns:
            return cls()
        split = [_split(column)[1] for column in columns.values()]
        counts = pa.chunked_array([texts.flatten() for texts in split]).value_counts()
        common = np.argsort(-counts.field("counts").to_numpy(), kind="stable")[:MOST_WORDS]
        words = pd.Index(counts.field("values").take(common).to_pylist(), dtype=object)
        documents = sparse.vstack([_bag(texts, words) for texts in split], format="csr")
        uses = np.bincount(documents.indices, minlength=len(words))
        some = documents[random.permutation(documents.shape[0])[:MOST_DOCUMENTS]]
        return cls(
            words=words.tolist(),
            idf=np.log((1 + documents.shape[0]) / (1 + uses)).astype(np.float32),
            topics=[word_topics(some, count, random) for count in TOPICS],
        )

    def read(
        self, columns: Mapping[str, pa.ChunkedArray]
    ) -> tuple[dict[str, Tokens], dict[str, Floats]]:
        """Each column's tokens, and the numbers that follow: NaN where a text is blank."""
        tokens, numbers, blank = {}, {}, {}
        vectors: dict[str, tuple[sparse.csr_array, list[Floats]]] = {}
        for name, column in columns.items():
            text, split = _split(column)
            bag, length = _bag(split, self._index), split.value_lengths().fill_null(0).to_numpy()
            tokens[name] = Tokens(
                text=text, starts=bag.indptr, words=bag.indices, vocabulary=len(self.words)
            )
            bag.data = self.idf[bag.indices]
            blank[name] = np.where(length > 0, 0, np.nan)[text]
            numbers[f"length:{name}"] = np.log1p(length)[text] + blank[name]
            numbers[f"length:{name} by idf"] = np.log1p(bag.sum(axis=1))[text] + blank[name]
            if len(vectors) < MOST_COMPARED:
                topics = [_unit(bag @ by_word).take(text, axis=0) for by_word in self.topics]
                bag.data /= np.repeat(np.sqrt((bag * bag).sum(axis=1)) + 1e-9, np.diff(bag.indptr))
                vectors[name] = bag[text], topics
        for a, b in combinations(vectors, 2):
            (bag, topics), (other_bag, other_topics) = vectors[a], vectors[b]
            unknown = blank[a] + blank[b]
            shared = bag * other_bag
            numbers[f"tfidf:{a} with {b}"] = shared.sum(axis=1) + unknown
            shorter = np.minimum(np.diff(bag.indptr), np.diff(other_bag.indptr)).clip(1)
            numbers[f"tfidf:{a} within {b}"] = np.diff(shared.indptr) / shorter + unknown
            for count, own, other in zip(TOPICS, topics, other_topics, strict=True):
                numbers[f"topics:{a} with {b}, {count}"] = (
                    np.einsum("ij,ij->i", own, other) + unknown
                )
        return tokens, {name: values.astype(np.float32) for name, values in numbers.items()}

    @cached_property
    def _index(self) -> pd.Index:
        index = pd.Index(self.words, dtype=object)
        index.get_indexer(index[:1])  # builds its hash table, which threads must not race to do
        return index


def _split(column: pa.ChunkedArray) -> tuple[Ints, pa.ListArray]:
    """Each row's place among the distinct texts, and their words. A Han character is a word."""
    coded = column.fill_null("").combine_chunks().dictionary_encode()
    texts = pc.replace_substring(coded.dictionary, "|", " ")
    if (data := texts.buffers()[2]) and data.to_pybytes().translate(None, b"0123456789 "):
        # Not just a token file's numbers, which are quicker to take as they are.
        apart = r"(\p{Han})|[^\pL\pM\pN ]+"
        texts = pc.replace_substring_regex(pc.utf8_lower(texts), apart, r" \1 ")
    texts = pc.utf8_trim_whitespace(texts)
    words = pc.ascii_split_whitespace(pc.if_else(pc.equal(texts, ""), None, texts))
    return coded.indices.to_numpy(), words


def _bag(texts: pa.ListArray, words: pd.Index) -> sparse.csr_array:
    """[text, word]: which of the known words each text has."""
    coded = texts.flatten().dictionary_encode()
    word = words.get_indexer(pd.Index(coded.dictionary.to_pylist(), dtype=object))
    word, text = word[coded.indices.to_numpy()], texts.value_parent_indices().to_numpy()
    place = text[word >= 0].astype(np.int32), word[word >= 0].astype(np.int32)
    return sparse.csr_array((np.ones(len(place[0]), bool), place), (len(texts), len(words)))


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9))
