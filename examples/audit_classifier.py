"""Train a text classifier on a file, log it, and audit it through `mlflow.models.evaluate`.

python examples/audit_classifier.py tweets.csv --text text --label informative --date date
"""

import argparse

import mlflow
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline

import audit
from audit.data.columns import column, stripped


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--text", required=True)
    parser.add_argument("--label", required=True)
    parser.add_argument("--date")
    args = parser.parse_args(argv)

    data = audit.read_table(args.file, args.text)
    texts, labels = column(data, args.text).fillna("").astype(str), column(data, args.label)
    # Copies of a text stay on one side, or the model would be tested on what it memorised.
    halves = GroupShuffleSplit(1, test_size=0.5, random_state=0).split(data, groups=texts)
    train, test = next(halves)
    train = train[stripped(labels).iloc[train].notna()]
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(max_iter=500))
    model.fit(texts.iloc[train], labels.iloc[train])

    with mlflow.start_run() as run:
        logged = mlflow.sklearn.log_model(model, name="model", pip_requirements=["scikit-learn"])
        reference = f"runs:/{run.info.run_id}/reference"
        columns = {"text": args.text, "label": args.label, "date": args.date}
        audit.fit_reference(data.iloc[train], **columns).save(reference)
        config = {"text_column": args.text, "date_column": args.date, "reference": reference}
        result = mlflow.models.evaluate(
            logged.model_uri,
            data.iloc[test],
            targets=labels.name,
            model_type="classifier",
            evaluators="causal_audit",
            evaluator_config=config,
        )
    print(result.artifacts["causal_audit_summary_md"].content)
    for name in ("passed", "strength", "iv/gap", "effect/topic_1/model_robustness_value"):
        if (value := result.metrics.get(f"causal_audit/{name}")) is not None:
            print(f"causal_audit/{name} = {value:.3f}")
    return result


if __name__ == "__main__":
    main()
