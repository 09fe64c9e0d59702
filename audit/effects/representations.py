"""Representations of the rest of a text: what an isolated effect holds fixed."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from audit.core.arrays import Array
from audit.core.errors import InputError, listing, require_known
from audit.data.cells import describe_cell, parse_serialized
from audit.data.columns import Regressors, column
from audit.effects.llm_variables import extract
from audit.models.chat import ChatOptions
from audit.text.attributes import Texts
from audit.text.encoders import ENCODERS, category_similarities, embed
from audit.text.lexicon import category_counts, load_lexicon
from audit.text.tfidf import Mixture, Projection, Tfidf

_NAMED: dict[str, dict[str, Any]] = {
    "empath": {"lexicon": "empath"},
    "sentecon": {"sentecon": "empath"},
    **{name: {"encoder": name} for name in ENCODERS},
}
_KINDS = ("lexicon", "encoder", "sentecon", "llm", "vectors")


@dataclass(frozen=True)
class Representation:
    name: str
    vectorise: Callable[[Texts], Any]
    projection: Projection
    words: list[str]
    """The words that each training fold may choose from, if any."""
    mixture: Mixture | None = None

    @property
    def dimensions(self) -> int:
        return len(self.projection.centre)

    def __call__(self, texts: Texts) -> tuple[Array, sparse.csr_matrix | None]:
        """Dense columns, and a sparse one for each of `words`."""
        vectors = self.vectorise(texts)
        if self.mixture is None:
            return self.projection(vectors), None
        whole = texts.tokens.cut_from[0] if texts.tokens.cut_from else texts.tokens
        changed = np.flatnonzero(texts.tokens.lengths < whole.lengths)
        if not 0 < len(changed) < len(whole) / 2:
            return self._of_words(vectors), vectors
        # Most attributes are in few of the texts, and leave the others as they were.
        before = partial(self, replace(texts, tokens=whole))
        dense = whole.once(id(self), lambda: (self, before()[0]))[1].copy()
        dense[changed] = self._of_words(vectors[changed])
        return dense, vectors

    def _of_words(self, vectors: sparse.csr_matrix) -> Array:
        assert self.mixture is not None
        return np.hstack([20 * self.mixture(vectors), self.projection(vectors)], dtype=np.float32)


@dataclass(frozen=True)
class _Vectors:
    name: str
    compute: Callable[[Texts], Array]
    features: Collection[str] = ()
    standardise: bool = True


def fit_representation(
    spec: Any, dimensions: int | None, texts: Texts, dropped: Collection[str] = ()
) -> Representation:
    """`dropped` names features to leave out, such as lexicon categories."""
    if isinstance(spec, str) and spec in ("words", "svd"):
        require_known("feature", dropped, ())
        tfidf = Tfidf.fit(texts.tokens, topical=True)
        dimensions = dimensions or int(np.clip(len(texts.tokens) // 40, 5, 80))
        matrix = tfidf(texts.tokens)
        words, mixture = (tfidf.words, Mixture.fit(matrix)) if spec == "words" else ([], None)
        projection = Projection.fit(matrix, dimensions)
        return Representation(spec, lambda batch: tfidf(batch.tokens), projection, words, mixture)

    source = _source(spec, texts)
    require_known("feature", dropped, source.features)
    unwanted = [number for number, name in enumerate(source.features) if name in dropped]

    def raw(batch: Texts) -> Array:
        values = np.asarray(source.compute(batch), dtype=float)
        if values.ndim != 2 or len(values) != len(batch.tokens):
            raise InputError(
                f"The vectors must have a row for each text, not shape {values.shape}."
            )
        return np.ma.masked_invalid(np.delete(values, unwanted, axis=1))

    first: Any = raw(texts)
    centre, gappy = first.mean(axis=0).filled(0), np.ma.getmaskarray(first).any(axis=0)
    spread = first.std(axis=0).filled(1) if source.standardise else np.ones(first.shape[1])

    def scaled(values: Any) -> Array:
        known = ((values - centre) / np.where(spread > 0, spread, 1)).filled(0)
        return np.hstack([known, np.ma.getmaskarray(values)[:, gappy]])

    projection = Projection.fit(scaled(first), dimensions)
    return Representation(source.name, lambda batch: scaled(raw(batch)), projection, [])


def _source(spec: Any, texts: Texts) -> _Vectors:
    if callable(spec):
        return _Vectors("function", lambda batch: spec(batch.strings))
    if isinstance(spec, str):
        kind, colon, value = spec.partition(":")
        if not colon:
            require_known("representation", [spec], ["words", "svd", "auto", "none", *_NAMED])
        if spec == "none":
            return _Vectors("none", lambda batch: np.empty((len(batch.tokens), 0)))
        spec = {kind: value} if colon else _NAMED[spec]
    given = [kind for kind in _KINDS if kind in spec] if isinstance(spec, Mapping) else []
    if not given or (len(given) > 1 and given != ["encoder", "sentecon"]):
        raise InputError(f"A representation is a name, a function, or one of {listing(_KINDS)}.")
    kind = given[-1]
    value = spec[kind]
    if kind != "llm":
        require_known("representation key", spec, _KINDS)
    match kind:
        case "lexicon":
            lexicon = load_lexicon(value)
            name, counts = f"lexicon {value}", partial(category_counts, lexicon=lexicon)
            return _Vectors(name, lambda batch: np.log1p(counts(batch.tokens)), lexicon, False)
        case "encoder":
            return _Vectors(value, lambda batch: embed(batch.strings, value), standardise=False)
        case "sentecon":
            categories = load_lexicon(value)
            similar = category_similarities(categories, spec.get("encoder", "minilm"))
            return _Vectors(f"sentecon {value}", lambda batch: similar(batch.strings), categories)
        case "llm":
            variables = spec.get("variables")
            if not variables or not isinstance(variables, Mapping):
                raise InputError("An llm representation needs `variables`: names with questions.")
            rest = {key: spec[key] for key in spec if key not in ("llm", "variables")}
            ask = partial(extract, variables=variables, options=ChatOptions(model=value, **rest))
            return _Vectors(f"llm {value}", lambda batch: ask(batch.strings), variables)
    if isinstance(value, str):
        return _Vectors("vectors", lambda batch: _stack_vectors(column(batch.frame, value)))
    columns = Regressors.fit(texts.frame, value)
    names = value if columns(texts.frame.head(1)).shape[1] == len(value) else ()
    return _Vectors("vectors", lambda batch: columns(batch.frame), names)


def _stack_vectors(cells: pd.Series) -> Array:
    """Return a matrix with a row for each cell of a column of embeddings."""
    vectors = [cell if isinstance(cell, np.ndarray) else parse_serialized(cell) for cell in cells]
    for vector in vectors:
        if np.ndim(vector) != 1 or len(vector) != len(vectors[0]):
            raise InputError(
                f"Every cell in column {cells.name!r} must be a list of numbers of one length. "
                f"One holds {describe_cell(vector)}."
            )
    return np.stack(vectors)
