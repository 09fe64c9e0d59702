"""Topics: fitted once with gensim's LDA, then frozen."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.text.stop_words import stop_words
from audit.text.tfidf import distinct_rows, factorise
from audit.text.tokens import Tokens

_VOCABULARY = 5000
_START_TEXTS = 10_000
_LDA_TEXTS = 2000
_KEYWORDS = 15


@dataclass(frozen=True)
class Codebook:
    """Scores any corpus on the same topics."""

    words: list[str]
    topic_given_word: Array
    """Words by topics."""
    prior: Array
    """The shares of a text that has no known word."""
    keywords: list[list[str]]
    thresholds: Array
    """A text is about a topic when its share is above this: the original data's top fifth."""

    @property
    def names(self) -> list[str]:
        return [f"topic {n} ({', '.join(words[:4])})" for n, words in enumerate(self.keywords, 1)]

    @cached_property
    def topical_words(self) -> list[str]:
        """The words that mostly belong to one topic."""
        leading = self.topic_given_word.max(axis=1)
        return [word for word, share in zip(self.words, leading, strict=True) if share > 0.5]

    def shares(self, tokens: Tokens) -> Array:
        """Texts by topics; each row sums to one."""
        mass = tokens.counts_of(self.words) @ self.topic_given_word
        mass[mass.sum(axis=1) == 0] = self.prior
        return np.asarray(mass / mass.sum(axis=1, keepdims=True))

    def known_share(self, tokens: Tokens) -> float:
        """The share of the tokens that are in the codebook."""
        return float(tokens.counts_of(self.words).sum() / max(len(tokens.ids), 1))


def fit_codebook(tokens: Tokens, topics: int = 5, seed: int = 0) -> Codebook:
    ids = content_words(tokens)
    if len(ids) < 2 * topics:
        raise InputError(
            f"The texts share only {len(ids)} words beyond stop words, too few for {topics} "
            "topics. Is the text column the right one?"
        )
    words = [tokens.vocabulary.tokens[token] for token in ids]
    mass = _topic_word_mass(tokens.counts_of(words), topics, seed)
    mass = mass[np.argsort(-mass.sum(axis=1), kind="stable")]
    topic_given_word = (mass / mass.sum(axis=0)).T
    # A keyword is frequent in its topic and rare in the others; none belongs to two.
    score = mass * topic_given_word.T**2 * (mass == mass.max(axis=0))
    keywords = [
        [words[word] for word in np.argsort(-row, kind="stable")[:_KEYWORDS] if row[word] > 0]
        for row in score
    ]
    prior = mass.sum(axis=1) / mass.sum()
    codebook = Codebook(words, topic_given_word.round(6), prior, keywords, np.zeros(topics))
    shares = codebook.shares(tokens)
    # Where a topic's texts tie at the top, the cut goes just under them and not above.
    cuts = np.minimum(np.quantile(shares, 0.8, axis=0), shares.max(axis=0) - 1e-3)
    return replace(codebook, thresholds=cuts + 1e-9)


def content_words(tokens: Tokens) -> Array:
    frequency = tokens.public_frequency
    words = tokens.vocabulary.tokens
    is_spelt = [word[0].isalpha() and (len(word) > 2 or not word.isascii()) for word in words]
    usable = np.array(is_spelt, dtype=bool) & ~stop_words(tokens) & (frequency >= 2)
    # Words in most texts are boilerplate, unless the vocabulary is so small that all are.
    distinctive = usable & (frequency <= 0.3 * len(tokens))
    ids = np.flatnonzero(distinctive if distinctive.sum() >= 0.5 * usable.sum() else usable)
    return np.asarray(ids[np.argsort(-frequency[ids], kind="stable")[:_VOCABULARY]])


def _topic_word_mass(counts: sparse.csr_matrix, topics: int, seed: int) -> Array:
    """Expected counts, topics by words.

    From a random start, LDA needs many passes over short texts and lands somewhere else for each
    seed. From a non-negative factorisation, one pass over a bounded sample does.
    """
    from gensim.models.ldamodel import LdaModel, LdaState
    from sklearn.feature_extraction.text import TfidfTransformer

    counts = distinct_rows(counts[counts.getnnz(axis=1) > 0], _START_TEXTS).astype(float)
    if counts.shape[0] < topics:
        raise InputError(f"Too few texts have content words to find {topics} topics.")
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    loadings = factorise(weighted, topics, seed)[0] + 1e-9
    start = (counts.T @ (loadings / loadings.sum(axis=1, keepdims=True))).T

    sample = counts[:_LDA_TEXTS]
    lda = LdaModel(
        num_topics=topics,
        id2word={number: str(number) for number in range(counts.shape[1])},
        iterations=5,
        random_state=seed,
        dtype=np.float64,
    )
    lda.state.sstats[...] = start * sample.sum() / counts.sum()
    lda.sync_state()
    # update() would log that one pass is too few, which holds only for a random start.
    entries = list(zip(sample.indices.tolist(), sample.data.tolist(), strict=True))
    documents = [entries[start:end] for start, end in pairwise(sample.indptr)]
    lda.state.numdocs = len(documents)
    batch = LdaState(lda.eta, lda.state.sstats.shape, np.float64)
    lda.do_estep(documents, batch)
    lda.do_mstep(0.7, batch)
    return np.asarray(lda.state.sstats + 1e-6)
