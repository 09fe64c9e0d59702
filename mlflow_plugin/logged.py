"""Audits of logged models, recorded in a run, without `mlflow.models.evaluate`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import audit
from audit.core.options import takes
from audit.data.classes import Classes
from audit.data.columns import column, extract_fields
from audit.data.corpus import Corpus
from audit.data.dataset import Dataset
from audit.models.fitting import probed
from audit.models.options import AskingOptions
from audit.models.source import Source
from audit.workflows.compare import LabelledOptions
from audit.workflows.model import ModelOptions
from mlflow_plugin import models
from mlflow_plugin.isolation import stop_workers_on_exit
from mlflow_plugin.tracking import in_a_run


@takes(ModelOptions)
@stop_workers_on_exit()
def log_audit(data: Any, model: Any = None, *, options: ModelOptions) -> audit.ModelReport:
    """Run `audit.audit_model`, and log its result to the active run or to a new one.

    Parameters
    ----------
    data
        As for `audit_model`. Unlike `mlflow.models.evaluate`, this takes all of a Spark DataFrame.
    model
        A model URI or a pyfunc. Leave it out and give `predictions` for predicted data.

    Examples
    --------
    >>> mlflow_plugin.log_audit(test, "models:/tickets/1", text="text", label="label").verdict
    'aligned'
    """
    loaded = models.load(model)
    adapted = models.adapted(loaded, options.text, options.label)
    keywords = {"model_name": models.title_of(loaded, model)} | options.keywords(ModelOptions)
    compute = partial(audit.audit_model, data, model=adapted, **keywords)
    model_id = models.model_id_of(loaded)
    return in_a_run("causal audit", compute, model_id=model_id, examples=options.examples)[0]


@takes(LabelledOptions)
@stop_workers_on_exit()
def compare(
    model_uris: Sequence[str] | Mapping[str, str], data: Any, options: LabelledOptions
) -> audit.Comparison:
    """Run `audit.compare_models` on logged models, and log the comparison.

    Parameters
    ----------
    model_uris
        A list, or a mapping from the names to show.
    data
        A pandas or Spark DataFrame, or a file's path.

    Examples
    --------
    >>> uris = {"old": "models:/tickets/1", "new": "models:/tickets/2"}
    >>> mlflow_plugin.compare(uris, test, text="text", label="label").reason
    'Only old is aligned.'
    """
    uris = model_uris if isinstance(model_uris, Mapping) else {uri: uri for uri in model_uris}
    if len(uris) < len(model_uris):
        raise audit.InputError("A model URI is given twice.")
    text, label = options.text, options.label
    named = {name: models.adapted(models.load(uri), text, label) for name, uri in uris.items()}
    compute = partial(audit.compare_models, data, models=named, **options.keywords(LabelledOptions))
    return in_a_run("causal comparison", compute, examples=options.examples)[0]


@stop_workers_on_exit()
def predict(model: Any, data: pd.DataFrame, *, text: str, label: str) -> pd.DataFrame:
    """The probabilities that `model`, a URI or a pyfunc, gives `data`, as an audit reads them.

    `text` and `label` name columns. The result has a column for each class in `label`.

    >>> chances = mlflow_plugin.predict("models:/tickets/1", test, text="text", label="label")
    """
    data = extract_fields(data, [text, label])
    classes = Classes.of(column(data, label))
    source = Source.of_model(
        models.adapted(models.load(model), text, label), [text], AskingOptions()
    )
    # Every row is predicted, whatever its text and label.
    positions = np.arange(len(data))
    rows = Dataset(Corpus(data, [], positions, positions, positions, {}), classes, None, None)
    return pd.DataFrame(probed(source, rows).predict(rows).raw, data.index, list(classes.names))
