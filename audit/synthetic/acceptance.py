"""Select the synthetic rows that an aligned verdict accepts."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from audit.core.options import takes
from audit.data.dataset import Dataset, LabelOptions, SchemaOptions
from audit.data.files import as_frame
from audit.synthetic.alignment import SyntheticOptions
from audit.synthetic.eligibility import whole_rows
from audit.synthetic.protection import find_row_overlaps, redact_metadata
from audit.text.shared_content import get_drop_reasons


def select_accepted_rows(
    original: pd.DataFrame, synthetic: pd.DataFrame, options: SyntheticOptions
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the rows that an aligned verdict accepts, and the count of the others by reason."""
    schema = SchemaOptions(**options.keywords(LabelOptions))
    corpus = whole_rows(synthetic, schema, Dataset.of(original, schema).classes).corpus
    positions = np.sort(corpus.positions)
    reasons = get_drop_reasons(find_row_overlaps(original, synthetic, options))[positions]
    left_out = corpus.left_out | dict(Counter(reasons[reasons != ""]).most_common())
    accepted = synthetic.iloc[positions[reasons == ""]]
    return redact_metadata(accepted, original, options), left_out


@takes(SyntheticOptions)
def audited_rows(original: Any, synthetic: Any, options: SyntheticOptions) -> pd.DataFrame:
    """Select the rows of `synthetic` that an aligned verdict of `audit_synthetic` accepts.

    These are the whole, labelled rows that share no private content with a protected row, in their
    order. Texts and labels are unchanged. Protected text in another column becomes a digest.

    Parameters
    ----------
    original, synthetic
        Each a DataFrame, or a file's path.

    Examples
    --------
    >>> real, made = (audit.simulate(100, seed=seed).data for seed in (1, 2))
    >>> made.loc[:2, "text"] = ["", real.text[0], real.text[1]]
    >>> len(audit.audited_rows(real, made, text="text", label="label"))
    97
    """
    original = as_frame(original, options.text, options.encoding)
    synthetic = as_frame(synthetic, options.text, options.encoding)
    accepted, _ = select_accepted_rows(original, synthetic, options)
    return accepted
