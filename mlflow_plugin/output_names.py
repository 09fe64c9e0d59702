"""MLflow's `pos_label` and `label_list`, as names for a model's unnamed probabilities."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from audit.core.errors import InputError, listing
from audit.data.classes import Classes
from audit.models.outputs import SERVED, as_table, is_unnamed


@dataclass
class OutputNames:
    """Labels and named columns need neither key, which may then be meant for another evaluator."""

    pos_label: Any
    label_list: Sequence[Any] | None
    is_sorted: bool
    """Whether the columns are known to be in sorted order, as scikit-learn's are."""
    _renamed: str | None = field(default=None, init=False)
    """The former name of the one column that was taken for `pos_label`'s probability."""

    def apply(self, output: Any) -> Any:
        if self.pos_label is None and self.label_list is None:
            return output
        table = as_table(output)
        if table.shape[1] == 1:
            name = "" if is_unnamed(table) else table.columns[0]
            return self._name_one(output, table.iloc[:, 0], name)
        if self.label_list is None or not is_unnamed(table) or SERVED in table:
            return output
        if len(self.label_list) != table.shape[1]:
            raise InputError(
                f"label_list has {len(self.label_list)} classes, and there are "
                f"{table.shape[1]} probability columns."
            )
        names = sorted(self.label_list) if self.is_sorted else list(self.label_list)
        return table.set_axis(pd.Index(names, dtype=object), axis=1)

    def _name_one(self, output: Any, values: pd.Series, name: str) -> Any:
        # Once they are known to be probabilities, a batch of only 0 and 1 is no exception.
        is_probability = self._renamed is not None or (
            values.dtype.kind == "f" and values.between(0, 1).all() and (values % 1 > 0).any()
        )
        if not is_probability:
            return output
        if self.pos_label is None:
            if self.label_list is not None and list(self.label_list) != sorted(self.label_list):
                raise InputError(
                    "label_list is not sorted, and does not say which class the one probability "
                    "is of. Give pos_label."
                )
            return output
        self._renamed = name
        return values.to_frame(str(self.pos_label))

    def confirm(self, classes: Sequence[str]) -> None:
        """Raise if `pos_label` was used, and the audit's classes show that it could not be."""
        if self._renamed is None:
            return
        positive = Classes(tuple(classes)).find(self.pos_label)
        if positive is None:
            raise InputError(f"pos_label {self.pos_label!r} is none of {listing(classes)}.")
        word = r"(?i)(?<![^\W_]){}(?![^\W_])".format
        named = [name for name in classes if re.search(word(re.escape(name)), self._renamed)]
        if named and max(named, key=len) != classes[positive]:
            raise InputError(
                f"pos_label is {self.pos_label!r}, but the probabilities are in the column "
                f"{self._renamed!r}. Rename the column, or leave pos_label out."
            )
