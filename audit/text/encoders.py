"""Sentence embeddings, and SenteCon-style similarities to a lexicon's categories."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from audit.core.arrays import Array
from audit.core.extras import require
from audit.text.cache import Keep, cached_vectors
from audit.text.lexicon import Lexicon

ENCODERS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "roberta": "FacebookAI/roberta-base",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_BATCH = 256
log = logging.getLogger("audit")


@cache
def _load(model: str) -> Any:
    return require("sentence_transformers", "encoders").SentenceTransformer(model)


def embed(texts: Sequence[str], model: str) -> Array:
    """Unit vectors. `model` is a key of `ENCODERS`, a Hugging Face name or a folder."""
    model = ENCODERS.get(model, model)

    def compute(missing: list[str], keep: Keep) -> None:
        missing = sorted(missing, key=len)
        for start in range(0, len(missing), _BATCH):
            log.info("Embedding with %s: %d of %d", model, start, len(missing))
            batch = missing[start : start + _BATCH]
            vectors = _load(model).encode(batch, normalize_embeddings=True, show_progress_bar=False)
            for text, vector in zip(batch, vectors, strict=True):
                keep(text, vector)

    # A folder's model can be retrained under the same name.
    saved = max((file.stat().st_mtime_ns for file in Path(model).rglob("*")), default=0)
    return cached_vectors(f"{model}@{saved}", texts, compute)


def category_similarities(lexicon: Lexicon, model: str) -> Callable[[Sequence[str]], Array]:
    """Gives each text's cosine to the mean embedding of each category's words."""
    words = [[word.rstrip("*") for word in entries] for entries in lexicon.values()]
    vectors = embed([word for category in words for word in category], model)
    parts = np.split(vectors, np.cumsum([len(category) for category in words])[:-1])
    centres = np.array([part.sum(axis=0) for part in parts])
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-9)
    return lambda texts: embed(texts, model) @ centres.T
