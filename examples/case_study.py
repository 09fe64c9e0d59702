"""The IV-NLP case study: train the paper's networks, log them, audit them and rank them.

python examples/case_study.py tweets.xlsx [more.xlsx ...]      # the authors' columns
python examples/case_study.py tweets.csv --text text --label informative --date date
"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

import mlflow
import pandas as pd
from sklearn.model_selection import train_test_split

import audit
import mlflow_plugin
from audit.core.extras import require
from audit.data.classes import Classes
from audit.data.columns import column


def parse(argv):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--text", default="Tweet_Checked")
    parser.add_argument("--label", default="Clase_Argumento")
    parser.add_argument("--date", default="Fecha")
    parser.add_argument("--day-first", action=argparse.BooleanOptionalAction)
    parser.add_argument("--vectors", help="word2vec or GloVe vectors; default: trained with gensim")
    parser.add_argument("--epochs", type=int, default=25)
    parser.add_argument("--out", type=Path, default=Path("case-study"))
    return parser.parse_args(argv)


def read(args):
    """The paper's stratified 78/17/5 split into training, test and validation rows."""
    names = {"text": args.text, "label": args.label, "date": args.date}
    frames = [audit.read_table(path, args.text) for path in args.files]
    data = pd.concat(
        [pd.DataFrame({key: column(each, name) for key, name in names.items()}) for each in frames],
        ignore_index=True,
    )
    classes = Classes.of(data.label)
    data = data.assign(
        text=data.text.fillna("").astype(str), code=classes.encode(data.label, "labels")
    )
    print(f"{len(data):,} rows, of which {(data.code < 0).sum():,} have no label and are left out.")
    data = data[data.code >= 0]
    train, rest = train_test_split(data, train_size=0.78, stratify=data.code, random_state=42)
    test, validation = train_test_split(
        rest, train_size=17 / 22, stratify=rest.code, random_state=42
    )
    return train, test.drop(columns="code"), validation, len(classes)


def train_and_log(args, train, validation, classes):
    """Yields each model's name and URI."""
    require("tensorflow", "keras")
    import case_study_models as networks

    vectorise = networks.vectoriser(train.text.tolist())
    vectors = networks.word_vectors(vectorise, train.text.tolist(), args.vectors)
    parts = [(each.text.tolist(), each.code.to_numpy()) for each in (train, validation)]
    for architecture in networks.ARCHITECTURES:
        model = networks.build(architecture, vectorise, vectors, classes)
        for name in networks.train(
            model, architecture, *parts, args.epochs, args.out / "best.weights.h5"
        ):
            yield (
                name,
                mlflow.keras.log_model(model, name=name, pip_requirements=["tensorflow"]).model_uri,
            )


def main(argv=None):
    args = parse(argv)
    train, test, validation, classes = read(args)
    columns = {"text": "text", "label": "label", "date": "date", "day_first": args.day_first}
    reference = audit.fit_reference(train, **columns)
    reference.save(args.out / "reference")
    with mlflow.start_run(run_name="IV-NLP case study"):
        with redirect_stdout(sys.stderr):
            uris = dict(train_and_log(args, train, validation, classes))
        for name, uri in uris.items():
            with mlflow.start_run(run_name=f"audit of {name}", nested=True):
                mlflow_plugin.log_audit(test, uri, reference=reference, **columns)
        comparison = mlflow_plugin.compare(uris, test, reference=reference, **columns)

    predicted = {
        name: mlflow_plugin.predict(uri, test, text="text", label="label")
        for name, uri in uris.items()
    }
    for name, chances in predicted.items():
        audit.write_table(
            test.assign(prediction=chances.idxmax(axis=1)).join(chances.add_prefix("p_")),
            args.out / f"{name}.csv",
        )
    published = audit.replicate_published(
        test.assign(**{name: each.idxmax(axis=1) for name, each in predicted.items()}),
        original=train,
        predictions={name: name for name in predicted},
        reference=reference,
        positive_class=reference.classes[-1],
        **columns,
    )
    for name, result in {"comparison": comparison, "published": published}.items():
        (args.out / f"{name}.html").write_text(audit.to_html(result), encoding="utf-8")

    print(audit.to_text(comparison))
    by_accuracy = sorted(uris, key=lambda name: -comparison.reports[name].accuracy)
    print(f"\nBy accuracy: {', '.join(by_accuracy)}")
    print(
        "Aligned by the paper's own rule:"
        f" {', '.join(name for name in uris if published.aligns[name]) or 'none'}"
    )
    return comparison


if __name__ == "__main__":
    main()
