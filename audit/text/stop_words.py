"""Stop words, in whichever languages a corpus is written."""

from functools import cache

import numpy as np
import stopwordsiso

from audit.core.arrays import Array
from audit.text.tokens import Tokens


@cache
def _lists() -> list[set[str]]:
    return [stopwordsiso.stopwords(language) for language in sorted(stopwordsiso.langs())]


def stop_words(tokens: Tokens) -> Array:
    """A vocabulary mask. Languages are added while each accounts for 1% more of the words."""
    index = tokens.vocabulary.index
    lists = [[index[word] for word in words if word in index] for words in _lists()]
    uses = tokens.text_frequency * tokens.vocabulary.is_word
    stop = np.zeros(len(uses), dtype=bool)
    while True:
        gains = [uses[ids][~stop[ids]].sum() for ids in lists]
        if max(gains) <= 0.01 * uses.sum():
            return stop
        stop[lists[int(np.argmax(gains))]] = True
