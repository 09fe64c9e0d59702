"""Real transformers, logged with MLflow's default settings, on Kindle reviews."""

import tempfile
import time

import mlflow
import numpy as np
from transformers import pipeline

from benchmarks import corpora, planted, real_zoo

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def evaluate(name, folder, test, label_map):
    classifier = pipeline("text-classification", folder)
    start = time.process_time()
    classifier(sorted(test.text, key=len), batch_size=32)
    one_pass = time.process_time() - start
    with mlflow.start_run():
        uri = mlflow.transformers.log_model(
            classifier, name="model", pip_requirements=["torch"]
        ).model_uri
        model, start = mlflow.pyfunc.load_model(uri), time.process_time()
        config = {"text_column": "text", "label_map": label_map}
        result = mlflow.models.evaluate(
            model,
            test,
            targets="label",
            model_type="classifier",
            evaluators="causal_audit",
            evaluator_config=config,
        )
    report = result.artifacts["causal_audit_report"].content
    print(
        f"{name}: {report['verdict']}, on {report['settings']['predictions']}; accuracy "
        f"{report['accuracy']:.1%}; {report['extra_predictions']:,} extra predictions; "
        f"{time.process_time() - start:.0f} CPU s against {one_pass:.0f} for one pass.",
        report["reason"],
        flush=True,
    )


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--models", default=tempfile.mkdtemp(), help="keeps fine-tuned models")
    args = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    mlflow.set_tracking_uri(f"sqlite:///{scratch.name}/mlflow.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("pipelines", scratch.name))
    task = real_zoo.task("kindle", args.seed, args.data)
    test = task.test.head(args.rows)
    evaluate("SST-2", SST2, test, {"NEGATIVE": -1, "POSITIVE": 1})
    train, test = planted.plant(
        [task.train, test], planted.UNTUNED[7][0], np.random.default_rng(args.seed)
    )
    for name, rows in (("kindle", task.train), ("kindle-planted", train)):
        real_zoo.fit(name, "distilbert", rows, args.seed, args.models)
        evaluate(name, f"{args.models}/{name}-{args.seed}", test, {"LABEL_0": -1, "LABEL_1": 1})
