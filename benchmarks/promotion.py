"""The time of `mlflow.models.evaluate` and of `promote`, for a model that needs no worker."""

import argparse
import logging
import statistics
import tempfile
import time

import mlflow
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import audit
import mlflow_plugin

TRAINING_ROW_COUNT = 12_000
REPEAT_COUNT = 5


def register_versions(training):
    for regularization in (1, 2):
        model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=regularization))
        model.fit(training.text, training.informative)
        with mlflow.start_run():
            mlflow.sklearn.log_model(
                model, name="model", registered_model_name="crisis", pip_requirements=[]
            )


def evaluate(rows):
    result = mlflow.models.evaluate(
        "models:/crisis/2",
        rows,
        targets="informative",
        model_type="classifier",
        evaluators="causal_audit",
        evaluator_config={"text_column": "text", "date_column": "date"},
    )
    return mlflow.get_run(result.run_id).data.tags["causal_audit.verdict"]


def promote(rows):
    mlflow.MlflowClient().set_registered_model_alias("crisis", "champion", "1")
    columns = {"text": "text", "label": "informative", "date": "date"}
    return mlflow_plugin.promote("models:/crisis/2", rows, alias="champion", **columns).outcome


def print_median_time(function, rows):
    durations = []
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        outcome = function(rows)
        durations.append(time.perf_counter() - start)
    median = statistics.median(durations)
    print(f"{function.__name__}, {len(rows):,} rows: {median:.2f} s ({outcome})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    tweets = audit.read_table(f"{parser.parse_args().data}/crisis_tweets.csv.gz", "text")
    tweets = tweets.sample(frac=1, random_state=0)
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as directory:
        mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
        mlflow.set_experiment(experiment_id=mlflow.create_experiment("promotion", directory))
        register_versions(tweets.head(TRAINING_ROW_COUNT))
        for row_count in (1_500, 15_000):
            for function in (evaluate, promote):
                print_median_time(function, tweets.tail(row_count))


if __name__ == "__main__":
    main()
