"""Find the evaluation rows that a model was trained on. It may have memorised their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.data.corpus import text_digests
from audit.text.overlap import find_duplicates


@dataclass
class TrainingOverlap:
    """A search of `training_texts` that reuses its last result, as a sample is read repeatedly."""

    training_texts: Sequence[str]
    _last_result: pd.Series = field(default_factory=lambda: pd.Series(dtype=bool), init=False)

    def find_rows(self, texts: pd.Series) -> Array:
        """Return a mask of the `texts` that duplicate a training text, exactly or nearly."""
        digests = pd.Index(text_digests(texts)[0])
        if not digests.isin(self._last_result.index).all():
            is_first = ~digests.duplicated()
            duplicates = find_duplicates(texts[is_first].tolist(), self.training_texts)
            self._last_result = pd.Series(duplicates.is_duplicate, digests[is_first])
        return np.asarray(self._last_result.reindex(digests), dtype=bool)
