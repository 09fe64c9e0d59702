"""From probabilities to the decisions that users are served."""

from collections.abc import Mapping

import numpy as np

from audit.core.arrays import Array
from audit.core.errors import InputError, unknown
from audit.data.classes import Classes

Threshold = float | Mapping[object, float] | None


def cutoffs(threshold: Threshold, classes: Classes, codes: Array | None) -> Array:
    """For each class, the probability from which it is served. NaN where none is set."""
    limits = np.full(len(classes), np.nan)
    if isinstance(threshold, float):
        threshold = {_positive(threshold, classes, codes): threshold}
    for name, limit in (threshold or {}).items():
        if (place := classes.find(name)) is None:
            raise unknown("class in threshold", name, classes.names)
        limits[place] = limit
    return limits


def label_cutoffs(threshold: Threshold, labels: Classes) -> Array:
    """The same for labels that are served one by one."""
    if isinstance(threshold, float):
        return np.full(len(labels), threshold)
    return np.nan_to_num(cutoffs(threshold, labels, None), nan=1 / 2)


def _positive(threshold: float, classes: Classes, codes: Array | None) -> str:
    """The second class, as in scikit-learn, unless the rarer first one may be meant."""
    is_numbered = all(classes.find(number) is not None for number in (0, 1))
    if len(classes) == 2 and (is_numbered or codes is None or codes.mean() < 2 / 3):
        return classes.names[1]
    rarest = classes.names[0 if codes is None else np.bincount(codes).argmin()]
    raise InputError(
        f"Say which class the threshold is for: threshold={{{rarest!r}: {threshold}}}, or "
        f"--threshold '{rarest}={threshold}'."
    )


def decide(raw: Array, limits: Array) -> Array:
    """A class that reaches its limit comes first, and one that does not comes last."""
    return np.asarray((raw + 2 * (raw >= limits) - 2 * (raw < limits)).argmax(axis=1))
