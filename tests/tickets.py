"""Simulated tickets and real models, shared by the tests."""

import os
import uuid
from contextlib import contextmanager

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import audit

COLUMNS = {"text": "text", "label": "label", "date": "date"}
FLAGS = ["--text", "text", "--label", "label", "--date", "date"]
CONFIG = {"text_column": "text", "date_column": "date"}


def make(rows, seed):
    """4% of the texts end in "iphone", which says nothing about the label."""
    data = audit.simulate(rows, telling=0.8, confounding=0, seed=seed).data
    marked = np.random.default_rng([seed, 1]).random(rows) < 0.04
    return data.assign(
        text=data.text.mask(marked, data.text + " iphone"),
        label=np.where(data.label == 1, "urgent", "routine"),
    )


def with_shortcut(data, cue="iphone"):
    return data.assign(label=data.label.mask(data.text.str.contains(cue, regex=False), "urgent"))


def fit(data, estimator=None, **vectoriser):
    model = make_pipeline(TfidfVectorizer(**vectoriser), estimator or LogisticRegression())
    return model.fit(data.text, data.label)


def log(model, **options):
    import mlflow

    with mlflow.start_run():
        return mlflow.sklearn.log_model(model, name="model", pip_requirements=[], **options)


@contextmanager
def tracking(uri, artifacts=None):
    import mlflow

    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    mlflow.set_experiment(experiment_id=mlflow.create_experiment(uuid.uuid4().hex, artifacts))
    try:
        yield mlflow.MlflowClient()
    finally:
        mlflow.clear_active_model()
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_EXPERIMENT_ID"):
            os.environ.pop(name, None)
