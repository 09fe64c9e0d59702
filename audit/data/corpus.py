"""The validated rows that every estimate runs on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from unicodedata import normalize

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.classes import class_key
from audit.data.columns import column, get_scalar_column, stripped
from audit.data.text_cells import convert_to_texts

MAX_TEXT_LENGTH = 1_000_000
MIN_ROWS = 30
TextColumns = str | Sequence[str]


@dataclass(frozen=True)
class Corpus:
    """Usable rows, in an order that their content fixes, so that file order changes nothing."""

    frame: pd.DataFrame
    texts: list[str]
    positions: Array
    """Where each row stood in the data given."""
    clusters: Array
    """Rows that share a text or a named group share a hash."""
    digests: Array
    """A hash of each text."""
    left_out: dict[str, int]
    """How many rows are not here, by reason."""
    copies: pd.Series | None = None
    """For one batch of larger data: by hash, how often its repeated texts occur in all of it."""
    repeats: Array | None = None
    """How many identical rows each row stands for, once they are merged."""

    @cached_property
    def weights(self) -> Array:
        """The copies of a text count as one row, or a single viral text would swamp an audit."""
        repeats = pd.Series(1 if self.repeats is None else self.repeats, index=self.digests)
        copies = repeats.groupby(level=0).sum() if self.copies is None else self.copies
        return np.asarray(repeats / copies.reindex(self.digests, fill_value=1), dtype=float)

    def distinct(self) -> tuple["Corpus", Array]:
        """With rows that agree in every column merged, so that copies change no fit, and which."""
        keys = row_keys(self.frame, self.digests)
        _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
        kept, repeats = np.sort(first), repeats[np.argsort(first)]
        return replace(self.of_rows(kept), repeats=repeats), kept

    def of_rows(self, kept: Array) -> "Corpus":
        return replace(
            self,
            frame=self.frame.iloc[kept].reset_index(drop=True),
            texts=[self.texts[row] for row in kept],
            positions=self.positions[kept],
            clusters=self.clusters[kept],
            digests=self.digests[kept],
        )

    def require_enough(self) -> None:
        if len(self.texts) < MIN_ROWS:
            reasons = "".join(f"; {n:,} have a {reason}" for reason, n in self.left_out.items())
            raise InputError(
                f"Only {len(self.texts)} rows are usable, and {MIN_ROWS} are needed{reasons}."
            )


def row_keys(frame: pd.DataFrame, digests: Array) -> Array:
    """A hash of each row. Only rows that share a text need their other columns read."""
    keys, repeated = np.array(digests), pd.Series(digests).duplicated(keep=False).to_numpy()
    keys[repeated] = pd.util.hash_pandas_object(frame[repeated].astype(str), index=False)
    return keys


def read_texts(data: pd.DataFrame, text: TextColumns) -> pd.Series:
    """Several columns are joined, a line each."""
    if not isinstance(text, str):
        return reduce(lambda top, rest: top + "\n" + rest, (read_texts(data, own) for own in text))
    texts = convert_to_texts(column(data, text))
    longest = int(texts.str.len().max()) if len(texts) else 0
    if longest > MAX_TEXT_LENGTH:
        raise InputError(f"A text has {longest:,} characters; the limit is {MAX_TEXT_LENGTH:,}.")
    return texts


def _content(text: str) -> str:
    """Spacing, line ends and the form of accents vary with how a file was saved."""
    text = normalize("NFC", text)
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(text.replace("\ufeff", "").split())


def text_digests(texts: pd.Series) -> tuple[Array, Array]:
    """Each text's hash, and whether it is blank."""
    content = np.array(list(map(_content, texts.tolist())), dtype=object)
    return pd.util.hash_array(content, categorize=False), content == ""


def build_corpus(
    data: pd.DataFrame,
    text: TextColumns,
    *,
    unusable: Mapping[str, Array] | None = None,
    group: str | None = None,
    tie_breaks: Sequence[Array] = (),
    copies: pd.Series | None = None,
) -> Corpus:
    """Leave out blank texts and the `unusable` rows, counting each under its first reason."""
    texts = read_texts(data, text)
    digests, blank = text_digests(texts)
    keep = np.ones(len(data), dtype=bool)
    left_out = {}
    for reason, rows in {"blank text": blank, **(unusable or {})}.items():
        if count := int((rows & keep).sum()):
            left_out[reason] = count
        keep &= ~rows

    order = np.lexsort([*tie_breaks, digests])
    positions = order[keep[order]]
    frame = data.iloc[positions].reset_index(drop=True)
    clusters = digests = digests[positions]
    if group is not None and len(frame):
        codes, names = pd.factorize(stripped(get_scalar_column(data, group).iloc[positions]))
        if copies is None:
            clusters = _join(digests, codes)
        else:
            # A batch cannot see which groups share a text elsewhere, so the group alone decides.
            hashes = pd.util.hash_array(np.array([*map(class_key, names), ""], dtype=object))
            clusters = np.where(codes < 0, digests, hashes[codes])
    usable = texts.iloc[positions].tolist()
    return Corpus(frame, usable, positions, clusters, digests, left_out, copies)


def _join(digests: Array, groups: Array) -> Array:
    """Clusters that keep together both equal texts and equal groups, named by their least hash."""
    texts, named = pd.factorize(digests)[0], groups >= 0
    size = texts.max() + groups.max() + 2
    edges = (texts[named], groups[named] + texts.max() + 1)
    links = sparse.coo_matrix((np.ones(named.sum()), edges), shape=(size, size))
    component = connected_components(links, directed=False)[1][texts]
    return np.asarray(pd.Series(digests).groupby(component).transform("min"))
