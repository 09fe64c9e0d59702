"""Auditing one classifier."""

from typing import Any

from pydantic import Field

from audit.core.options import takes
from audit.core.threads import one_blas_thread
from audit.workflows.measured import Measured
from audit.workflows.model_report import ModelReport
from audit.workflows.options import ClassifierOptions


class ModelOptions(ClassifierOptions):
    model: Any = Field(
        default=None,
        exclude=True,
        description="A function of a list of texts, an estimator, a Keras model, a Hugging "
        "Face pipeline, or a FrameModel.",
    )
    predictions: Any = Field(
        default=None,
        exclude=True,
        description="In place of a model: a column of labels or probabilities, a mapping from "
        "class to column, or an array.",
    )


@takes(ModelOptions)
@one_blas_thread
def audit_model(data: Any, options: ModelOptions) -> ModelReport:
    """Audit a text classifier on held-out rows.

    Give the model where you can: only experiments on it show a shortcut that the labels share.
    They need no labels and no reference.

    Parameters
    ----------
    data
        A pandas or Spark DataFrame, or a file's path.

    Examples
    --------
    >>> tickets = audit.simulate(2000).data
    >>> backwards = 1 - tickets.label
    >>> audit.audit_model(tickets, text="text", label="label", predictions=backwards).verdict
    'misaligned'
    """
    return Measured.of(data, [(options.model, options.predictions)], options).report(0)
