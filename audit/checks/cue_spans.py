"""Find the recurring span that a cue belongs to, so that its finding is identified by that span."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from audit.checks.population import Population
from audit.core.arrays import Array
from audit.edits.span_keys import assign_span_keys, make_span_key
from audit.text.cue_table import CueTable
from audit.text.cues import Cue
from audit.text.rows import Rows
from audit.text.tokens import split

# A token extends a phrase if it adjoins it in this share of the texts. It is the overlap at which
# `CueTable` treats two words as one cue.
_MIN_PHRASE_SHARE = 0.85
# Limits the cost for a frequent word. The standard error of the share is then under 0.03.
_MAX_TEXT_COUNT = 200


def find_span_key(cue_index: int, sample: Rows) -> str | None:
    """Return the key of the boilerplate or fixed phrase that holds a cue of the `CueTable`.

    Returns None if the cue usually stands alone.
    """
    table = CueTable.of(sample)
    cue = table.get_representative(cue_index)
    if cue.kind not in ("word", "phrase") or cue.is_private:
        return None
    row_indices = np.intersect1d(table.texts_with(cue_index), sample.distinct)
    if span_key := _find_boilerplate_key(cue, row_indices, sample):
        return span_key
    # A footer can be too rare to be detected as boilerplate, and still be a shortcut.
    if cue.kind != "word" or table.twins[cue_index].nnz < 2:
        return None
    texts = sample.texts.of_column(cue.column).written
    phrase = _extend_word(cue.name, [split(texts[row]) for row in row_indices[:_MAX_TEXT_COUNT]])
    return make_span_key(" ".join(phrase)) if len(phrase) > 1 else None


def _find_boilerplate_key(cue: Cue, row_indices: Array, sample: Rows) -> str | None:
    """Return the key of the boilerplate that holds `cue` in most of `row_indices`, if any does."""
    cue_tokens = set(cue.parts)
    for population in Population.of(sample):
        if cue.column not in (None, population.column):
            continue
        keyed = assign_span_keys(population.marked(population.kinds["boilerplate"]))
        texts = [keyed[index] for index in np.flatnonzero(np.isin(population.rows, row_indices))]
        text_counts = Counter[str]()
        for text in texts:
            spans = (span for span in text.spans if cue_tokens <= set(split(text.term(span))))
            text_counts.update({span.key for span in spans})
        for span_key, text_count in text_counts.most_common(1):
            if text_count > len(texts) / 2:
                return span_key
    return None


def _extend_word(word: str, token_lists: Sequence[list[str]]) -> list[str]:
    """Return the longest run of tokens around `word` that nearly all of `token_lists` share."""
    occurrences = [(tokens, tokens.index(word)) for tokens in token_lists if word in tokens]

    def collect_tokens(step: int) -> list[str]:
        shared_tokens: list[str] = []
        while True:
            offset = step * (len(shared_tokens) + 1)
            counts = Counter(
                tokens[index + offset]
                for tokens, index in occurrences
                if 0 <= index + offset < len(tokens)
            )
            if not counts or max(counts.values()) < _MIN_PHRASE_SHARE * len(occurrences):
                return shared_tokens
            shared_tokens.append(max(counts, key=counts.__getitem__))

    return [*reversed(collect_tokens(-1)), word, *collect_tokens(1)]
