"""Select the synthetic rows that an audit can cover."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError, listing
from audit.data.classes import Classes, class_key, get_single_labels
from audit.data.columns import column, stripped
from audit.data.dataset import Dataset, SchemaOptions
from audit.models.defects import unfinished

NEW_CLASS = "class that the original lacks"
_LEFT_OUT_FOR = {"truncated": "cut-off reply", "reasoning": "reply with reasoning in it"}


def reasons_against(synthetic: pd.DataFrame, options: SchemaOptions, classes: Classes) -> Array:
    """For each row, why no audit can cover it although it has a text and a label, or nothing."""
    reasons = pd.Series(unfinished(synthetic, options.text)).replace(_LEFT_OUT_FOR)
    is_new = new_labels(synthetic, options, classes).notna().to_numpy()
    return np.asarray(reasons.mask(is_new & (reasons == ""), NEW_CLASS), dtype=object)


def new_labels(synthetic: pd.DataFrame, options: SchemaOptions, classes: Classes) -> pd.Series:
    """The labels that are no class of the original, and NA for the others."""
    labels = stripped(get_single_labels(column(synthetic, options.label), classes.missing))
    known = {*map(class_key, classes.names), *classes.missing}
    new = [name for name in labels.dropna().unique() if class_key(name) not in known]
    if len(new) == labels.nunique() > 0:
        raise InputError(
            f"These labels match no class: {listing(new)}. The classes are "
            f"{listing(classes.names, 20)}."
        )
    return labels.where(labels.isin(new))


def whole_rows(synthetic: pd.DataFrame, options: SchemaOptions, classes: Classes) -> Dataset:
    """Rows with a text and a known label, which their generator finished. The rest are counted."""
    reasons = reasons_against(synthetic, options, classes)
    whole = np.flatnonzero(reasons == "")
    rows = Dataset.in_classes(synthetic.iloc[whole], options, classes)
    left_out = rows.corpus.left_out | dict(Counter(reasons[reasons != ""]).most_common())
    corpus = replace(rows.corpus, positions=whole[rows.corpus.positions], left_out=left_out)
    return replace(rows, corpus=corpus)
