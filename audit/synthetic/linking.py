"""Which original row each synthetic row was made from."""

import hashlib

import numpy as np
import pandas as pd
from pydantic import Field

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.classes import class_key
from audit.data.columns import column, has_column, stripped
from audit.data.dataset import RequiredLabel

_DIGEST_PREFIX = "sha256:"
# 96 bits rule out a collision between 500,000 texts.
_DIGEST_LENGTH = 24


class IdOptions(RequiredLabel):
    id_column: str | None = Field(
        default=None, description="The original's ids; by default a column `id`, or the index."
    )


def _keys(values: pd.Series) -> pd.Series:
    keys = stripped(values).astype(object)
    return keys.map(lambda key: class_key(" ".join(key.split())), na_action="ignore").astype(object)


def digest_texts(texts: pd.Series) -> pd.Series:
    """Return a digest of each text, which `source_rows` accepts in place of the text."""

    def digest_key(key: str) -> str:
        return _DIGEST_PREFIX + hashlib.sha256(key.encode()).hexdigest()[:_DIGEST_LENGTH]

    return _keys(texts).map(digest_key, na_action="ignore")


def original_ids(original: pd.DataFrame, id_column: str | None, *others: str) -> pd.Series:
    """The named column; else one called like any of `others`, or `id`; else the index."""
    name = id_column or next((key for key in (*others, "id") if has_column(original, key)), None)
    ids = column(original, name) if name else original.index.to_series()
    if (repeated := ids[_keys(ids).duplicated().to_numpy() & ids.notna()]).size:
        raise InputError(
            f"The original's ids repeat: {listing(repeated, 3)}. Name a column of unique ids in "
            "the option id_column."
        )
    return ids


def source_rows(
    original: pd.DataFrame, synthetic: pd.DataFrame, source: str | None, options: IdOptions
) -> Array:
    """Return positions in `original`, or -1. `source` holds ids, texts or their digests."""
    if source is None:
        return np.full(len(synthetic), -1)
    wanted = _keys(column(synthetic, source))
    keys = _keys(column(original, options.text))
    digests = digest_texts(column(original, options.text))
    if wanted.isin(digests.dropna()).any():
        keys = digests
    elif options.id_column or wanted.dropna().isin(keys).mean() < 0.5:
        ids = original_ids(original, options.id_column, source)
        keys = _keys(ids)
        keys_by_digest = dict(zip(digest_texts(ids), keys, strict=True))
        wanted = wanted.map(lambda key: keys_by_digest.get(key, key), na_action="ignore")
    positions = pd.Series(np.arange(len(original)), index=keys.to_numpy())
    found = wanted.map(positions[~positions.index.duplicated() & positions.index.notna()])
    if (lost := wanted[found.isna() & wanted.notna()]).size:
        raise InputError(
            f"{len(lost):,} values of {source!r} match no id or text of the original: "
            f"{listing(lost.unique(), 3)}. Name the original's id column in the option id_column."
        )
    return np.asarray(found.fillna(-1), dtype=int)
