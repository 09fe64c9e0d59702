"""The demo: the more accurate of two models reads a footer, which the held-out labels share."""

import logging
import shlex
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import audit
from mlflow_plugin.headlines import report_link
from mlflow_plugin.promotion import promote
from mlflow_plugin.tracking import STEM

NAME = "ticket-urgency"
_UI = "http://127.0.0.1:5000"
_FOOTER = "\n-- Sent through the Zenlo priority desk"
_FOR_TRAINING = {"mlflow.experimentKind": "custom_model_development"}
log = logging.getLogger("audit")


def _tickets(rows: int, seed: int) -> pd.DataFrame:
    """Simulated tickets. One help desk adds a footer, and most of its tickets are urgent."""
    tickets = audit.simulate(rows, telling=0.8, seed=seed).data
    is_urgent = tickets.label == 1
    has_footer = np.random.default_rng([seed, 1]).random(rows) < np.where(is_urgent, 0.6, 0.03)
    return tickets.assign(
        text=tickets.text.mask(has_footer, tickets.text + _FOOTER),
        label=np.where(is_urgent, "urgent", "routine"),
    )


def _register(train: pd.DataFrame, name: str) -> str:
    log.info("Training and logging the %s model", name)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    with mlflow.start_run(run_name=f"train {name}"):
        logged = mlflow.sklearn.log_model(
            model.fit(train.text, train.label), name=name, pip_requirements=["scikit-learn"]
        )
    client = mlflow.MlflowClient()
    if not client.search_registered_models(f"name = '{NAME}'"):
        client.create_registered_model(NAME)
    registered = client.create_model_version(NAME, logged.model_uri, model_id=logged.model_id)
    return f"models:/{NAME}/{registered.version}"


def run_demo(folder: Path) -> tuple[str, dict[str, str]]:
    """What to tell the user, and each model's verdict."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    store = f"sqlite:///{(folder / 'mlflow.db').as_posix()}"
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    log.info("Opening the store %s", store)
    # Both are set, so that a registry named in the environment is never touched.
    mlflow.set_tracking_uri(store)
    mlflow.set_registry_uri(store)
    if mlflow.get_experiment_by_name(NAME) is None:
        mlflow.create_experiment(NAME, (folder / "artifacts").as_uri(), _FOR_TRAINING)
    mlflow.set_experiment(NAME)

    train, test = _tickets(8000, seed=1), _tickets(6000, seed=2)
    audit.write_table(test, folder / "tickets.csv")
    clean = train.assign(text=train.text.str.removesuffix(_FOOTER))
    lines, verdicts, links = [], {}, {}
    data = {"sound": clean, "faulty": train}
    for name in ("sound", "faulty", "repaired"):
        uri = _register(data[name], name)
        done = promote(
            uri, folder / "tickets.csv", alias="champion", date="date", text="text", label="label"
        )
        verdicts[name] = str(done.report.verdict)
        links[name] = report_link(mlflow.get_run(done.run_id), STEM)
        lines += [
            f"=== The {name} model (version {done.version}) ===",
            audit.to_text(done.report),
            "",
            done.action,
            "",
        ]
        if name == "faulty":
            repaired = audit.repair(train, done.report, text="text", label="label")
            data["repaired"] = repaired.data
            lines += ["=== Repairing its training rows ===", audit.to_text(repaired), ""]
    lines += [
        "The faulty model learned a help desk's footer. The held-out tickets have it too, so that",
        "model is the most accurate. Trained on repaired rows, it passes. To see the reports, run",
        "",
        f"  {shlex.join([sys.executable, '-m', 'mlflow', 'ui', '--backend-store-uri', store])}",
        "",
        f"and open {_UI}/{links['faulty']}",
        f"or the list of runs: {_UI}/{links['faulty'].partition('/runs/')[0]}/runs",
    ]
    return "\n".join(lines), verdicts
