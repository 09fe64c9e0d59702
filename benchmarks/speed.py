"""A full audit with ten named attributes, against gensim + linearmodels + DoubleML."""

import json
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import audit
from audit.checks.isolated_effects import IsolatedEffects
from audit.checks.iv_pattern import IVPattern
from audit.workflows import measured
from benchmarks import corpora, workloads
from benchmarks.parallel import markdown
from benchmarks.workloads import COLUMNS, WORDS, seconds

# A case is rows, tweets in a text, and whether the peer finishes in a minute or so.
CASES = [
    (700, 1, True), (14_000, 1, True), (25_000, 1, True), (250_000, 1, False),
    (14_000, 10, True), (25_000, 10, True),
]  # fmt: skip


def ours(frame, chances):
    """The audit fits its topics on the same rows, as the peer does."""
    attributes = {word: [word] for word in WORDS}

    def run(count=None):
        audit.audit_model(
            frame[:count], predictions=chances[:count], attributes=attributes, **COLUMNS
        )

    run(700)
    repeats = 2 if len(frame) < 50_000 else 1
    times = {"all": seconds(run, repeats), "memory": workloads.peak_gigabytes()}
    only = {
        "MODEL_CHECKS": (IVPattern, IsolatedEffects),
        "leaked_words": lambda *_: [],
        "find_blind_spots": lambda *_: [],
    }
    with mock.patch.multiple(measured, **only):
        return times | {"same work": seconds(run, repeats)}


def by_classes(classes, data):
    """LIAR2's statements, whose last word settles the class four times in five."""
    frame, rng = (
        corpora.load("liar2", data).sample(12_000, random_state=0),
        np.random.default_rng(0),
    )
    codes = pd.util.hash_array(frame.text.str.split().str[-1].to_numpy(object)) % classes
    labels = np.where(rng.random(len(frame)) < 0.8, codes, rng.integers(classes, size=len(frame)))
    chances = softmax(
        4 * np.eye(classes)[codes] + rng.normal(0, 0.3, (len(frame), classes)), axis=1
    )
    rows = frame.assign(label=labels.astype(int))
    return seconds(lambda: audit.audit_model(rows, predictions=chances, **COLUMNS), 2)


def theirs(frame, chances):
    from benchmarks import peer

    words = [word for word in WORDS if frame.text.str.contains(rf"(?i)\b{word}\b").sum() >= 10]
    chances = chances.reindex(columns=sorted(frame.label.unique()), fill_value=0).to_numpy()
    return {"all": seconds(lambda: peer.run(frame, chances, words), 2)}


def one_side(side, count, length, data):
    frame, model = workloads.rows(count, data, tweets_per_text=length), workloads.model(data)
    chances = pd.DataFrame(model.predict_proba(frame.text), columns=model.classes_)
    with threadpool_limits(1, "blas"):
        return (ours if side == "ours" else theirs)(frame, chances)


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--one", nargs=3, help="SIDE ROWS LENGTH")
    args = parser.parse_args()
    if args.one:
        print(json.dumps(one_side(args.one[0], *map(int, args.one[1:]), args.data)))
        raise SystemExit
    table, run = [], ("benchmarks.speed", "--data", args.data, "--one")
    for count, length, with_peer in CASES:
        own, *peer = (
            json.loads(workloads.in_own_process(*run, side, count, length))
            for side in ("ours", "peer")[: 1 + with_peer]
        )
        row = {"Rows": f"{count:,}", "Texts": "long" if length > 1 else "short"}
        row["Peer"] = f"{peer[0]['all']:.1f} s" if peer else ""
        for name, key in (("The same work", "same work"), ("The full audit", "all")):
            row[name] = f"{own[key]:.1f} s" + (
                f": {peer[0]['all'] / own[key]:.1f}x" if peer else ""
            )
        table.append(row | {"Its memory": f"{own['memory']:.1f} GB"})
    print(markdown(pd.DataFrame(table)))
    print({classes: f"{by_classes(classes, args.data):.1f} s" for classes in (15, 150)})
