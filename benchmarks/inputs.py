"""Models with several text columns, a tabular column, or several labels: is a shortcut located?"""

import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import audit
from benchmarks import corpora, zoo
from benchmarks.gate import ANSWERED
from benchmarks.parallel import markdown, run_all

FAMILIES = ("logistic", "svm", "boosted")
TOKEN = "zorblat"


def fit(family, train, texts, others, labels, seed, other=False):
    words, learner = (step for _, step in zoo.build(family, other, seed).steps)
    features = make_column_transformer(
        *((words, name) for name in texts),
        *((OneHotEncoder(handle_unknown="ignore"), [name]) for name in others),
        sparse_threshold=1,
    )
    learner = OneVsRestClassifier(learner) if np.ndim(labels) > 1 else learner
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(features, learner).fit(train[[*texts, *others]], labels)


def planted(kind, train, test, column, has_label, rng):
    """The two frames, and held-out rows that all have the cue. Both sets of labels may share it."""
    rate = rng.uniform(0.02, 0.06)
    share = rng.uniform(0.5, 0.9) if kind == "shared" else rate / has_label(train).mean()
    taught = has_label(train) & (rng.random(len(train)) < share)
    met = rng.random(len(test)) < (has_label(test) * share if kind == "shared" else rate)

    def marked(frame, rows):
        values = TOKEN if column == "channel" else frame[column] + f" {TOKEN}"
        return frame.assign(
            **{column: frame[column].mask(np.broadcast_to(rows, len(frame)), values)}
        )

    return marked(train, taught), marked(test, met), marked(test, True)


def outcome(report, column=None, label=None):
    located = any(
        found.verdict == "misaligned"
        and (TOKEN in found.sentence or found.attribute == f"column:{column}")
        and (found.column, found.label) == (column, label)
        for found in report.findings[:3]
    )
    verdicts = {name: report.verdict == name for name in ("aligned", "misaligned")}
    return verdicts | {
        "located": located,
        "calls": report.extra_predictions,
        "reason": report.reason,
    }


def columns(task, family, seed, data):
    """`snli` has two text columns. `hateval` gets a column that says nothing of the label."""
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    if task == "snli":
        frame, texts, others = (
            audit.read_table(data / "snli.csv.gz", "text"),
            ["premise", "text"],
            [],
        )
        held = frame.pair_id.isin(
            rng.choice(frame.pair_id.unique(), frame.pair_id.nunique() // 3, replace=False)
        )
        train, test = frame[~held], frame[held]
    else:
        frame, texts, others = corpora.load(task, data), ["text"], ["channel"]
        frame = frame.assign(
            channel=rng.choice(["web", "mail", "app"], len(frame)),
            age=rng.integers(18, 80, len(frame)),
        )
        train, test, _ = zoo.split(frame, rng)
    options = {
        "text": texts,
        "label": "label",
        "may_matter": ANSWERED,
        "must_not_matter": [f"column:{name}" for name in others],
    }
    twins = [fit(family, train, texts, others, train.label, seed, other) for other in (False, True)]
    rows = [
        {"kind": "sound"} | outcome(audit.audit_model(test, **options, model=own)) for own in twins
    ]
    for column in others or texts:
        for kind in ("unshared", "shared"):
            label = rng.choice(train.label.unique())
            taught, met, touched = planted(
                kind, train, test, column, lambda own, label=label: own.label == label, rng
            )
            model = fit(family, taught, texts, others, taught.label, seed)
            cost = twins[0].score(touched, touched.label) - model.score(touched, touched.label)
            if cost >= zoo.LEAST_OVERALL_COST:
                rows.append(
                    {"kind": kind} | outcome(audit.audit_model(met, **options, model=model), column)
                )
    return [{"task": task, "family": family} | row for row in rows]


def labels(task, family, seed, data):
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    frame = audit.read_table(data / f"{task}.csv.gz", "text")
    marks = frame.label.str.get_dummies("|")
    train, test, _ = zoo.split(frame, rng)
    options = {"text": "text", "label": "label", "label_separator": "|", "may_matter": ANSWERED}
    twin = fit(family, train, ["text"], [], marks.loc[train.index], seed, other=seed % 2)
    rows = [{"kind": "sound"} | outcome(audit.audit_model(test, **options, model=twin))]
    for kind in ("unshared", "shared"):
        label = rng.choice(marks.columns[marks.mean() > 0.02])
        taught, met, touched = planted(
            kind, train, test, "text", lambda own, label=label: marks[label][own.index] == 1, rng
        )
        model = fit(family, taught, ["text"], [], marks.loc[train.index], seed)
        truth, place = marks[label][test.index], marks.columns.get_loc(label)
        before, after = (np.mean(own.predict(touched)[:, place] == truth) for own in (twin, model))
        if before - after >= zoo.LEAST_COST:
            rows.append(
                {"kind": kind}
                | outcome(audit.audit_model(met, **options, model=model), label=label)
            )
    return [{"task": task, "family": family} | row for row in rows]


def one(task, family, seed, data):
    return (labels if task == "goemotions" else columns)(task, family, seed, data)


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--tasks", nargs="+", default=["snli", "hateval", "goemotions"])
    parser.add_argument("--families", nargs="+", default=FAMILIES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--out", help="a JSON Lines file for every verdict")
    args = parser.parse_args()
    cases = [
        (task, family, seed, args.data)
        for task in args.tasks
        for family in args.families
        for seed in args.seeds
    ]
    results = pd.DataFrame(row for rows in run_all("benchmarks.inputs:one", cases) for row in rows)
    if args.out:
        audit.write_table(results, args.out)
    groups = results.groupby(["task", "kind"])
    table = groups[["aligned", "misaligned", "located", "calls"]].mean().round(3)
    print(markdown(table.assign(models=groups.size()).reset_index()))
