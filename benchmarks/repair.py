"""Does one repair and retraining fix a blocked model, and does a waiver hold after retraining?"""

import numpy as np
import pandas as pd

import audit
from audit.fixing.repair import RepairOptions
from audit.workflows.origins import Training
from benchmarks import corpora, real_zoo, zoo
from benchmarks.gate import ANSWERED
from benchmarks.parallel import markdown, run_all

COLUMNS = {"text": "text", "label": "label"}
KINDS, FAMILIES = ("word", "token", "style"), ("logistic", "svm", "boosted")
DECLARED = {
    "hateval": ["hashtags"],
    "stormfront": ["identity"],
    "imdb": [{"genre": real_zoo.GENRES}],
}


def accuracy(model, rows):
    return np.mean(model.predict(rows.text) == rows.label)


def planted(name, family, seed, args):
    models, rows = zoo.Zoo(corpora.load(name, args.data), family, seed, 6000), []
    for kind in KINDS:
        rng = np.random.default_rng([seed, zoo.FAMILIES.index(family), zoo.KINDS.index(kind)])
        train, test, touched, _ = models.spoiled(kind, rng)
        model, halves = zoo.fit(family, train, seed), (test[::2], test[1::2])

        def audited(own, half, halves=halves, **options):
            return audit.audit_model(
                halves[half], **COLUMNS, model=own, may_matter=ANSWERED, **options
            )

        report = audited(model, 0)
        if not (
            found := [own for own in report.findings if own.cause and own.verdict == "misaligned"]
        ):
            continue
        repaired = zoo.fit(family, audit.repair(train, report, **COLUMNS).data, seed)
        twin, before, after = (accuracy(own, touched) for own in (models.twin, model, repaired))
        # Retrained on other rows, and with a second shortcut in other rows again.
        second = train.sample(frac=0.8, random_state=seed)
        waivers = {own.id: "Accepted" for own in found}
        again = audited(zoo.fit(family, second, seed + 1), 1, waivers=waivers, seed=1)
        has = (second.label == second.label.mode()[0]) & (rng.random(len(second)) < 0.08)
        marked = test.assign(text=test.text.mask(rng.random(len(test)) < 0.05, "quux " + test.text))
        twice = zoo.fit(
            family, second.assign(text=second.text.mask(has, "quux " + second.text)), seed
        )
        with_second = audit.audit_model(
            marked, **COLUMNS, model=twice, may_matter=ANSWERED, waivers=waivers
        )
        verdict = audited(repaired, 1)
        rows.append(
            {
                "corpus": name,
                "kind": kind,
                "aligned": verdict.verdict == "aligned",
                "misaligned": verdict.verdict == "misaligned",
                "lost": twin - before,
                "won back": after - before,
                "waiver holds": all(
                    own.verdict != "misaligned" for own in again.findings if own.cause
                ),
                "second is waived": any(
                    "quux" in own.finding.sentence for own in with_second.waived
                ),
                "second blocks": with_second.verdict == "misaligned",
                "reason": str([verdict.reason, list(waivers), [own.id for own in again.findings]]),
            }
        )
    return rows


def deleted(train, report):
    """The plain remedy: the same spans are taken out, and none is put back."""
    training = Training(
        train,
        RepairOptions(**COLUMNS, must_not_matter=report.settings["policy"]["must_not_matter"]),
    )
    texts = train.text.tolist()
    for cause in (own.cause for own in report.findings[:1] if own.cause):
        if edit := training.edit(cause, "text"):
            texts = [own.bare for own in training.marked(edit, "text")]
    return train.assign(text=texts)


def real(name, family, seed, args):
    task = real_zoo.task(name, seed, args.data)
    declared = DECLARED.get(name, [])
    options = {
        **COLUMNS,
        "must_not_matter": declared,
        "may_matter": [own for own in ANSWERED if own not in declared],
    }
    # The smaller corpora have too few rows for labels to pass a model, so experiments alone judge.
    first, second = task.test[::2], task.test[1::2]
    options |= {} if len(first) >= 2000 else {"label": None}
    model = real_zoo.fit(name, family, task.train, seed, None)
    report = audit.audit_model(first, model=model, **options)
    fixed = audit.repair(task.train, report, **COLUMNS).data
    repaired, plain = (
        real_zoo.fit(name, family, own, seed, None) for own in (fixed, deleted(task.train, report))
    )
    scores = (real_zoo.skill(own, task.broken, 3000) for own in (model, repaired, plain))
    return [
        {"corpus": name, "model": family, "first": str(report.verdict)}
        | {"then": str(audit.audit_model(second, model=repaired, **options).verdict)}
        | dict(zip(("before", "repaired", "cue deleted"), scores, strict=True))
    ]


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=["planted", "real"])
    parser.add_argument("--corpora", nargs="+", default=["kindle", "liar2", "hateval"])
    parser.add_argument("--families", nargs="+", default=FAMILIES)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--out", help="the start of a JSON Lines file's name, for every result")
    args = parser.parse_args()
    for part in args.parts:
        names, families = (
            (args.corpora, args.families)
            if part == "planted"
            else ((*real_zoo.SHORTCUTS, "imdb"), real_zoo.FAMILIES[:3])
        )
        cases = [(name, family, args.seed, args) for name in names for family in families]
        rows = pd.DataFrame(
            row for own in run_all(f"benchmarks.repair:{part}", cases) for row in own
        )
        if args.out:
            audit.write_table(rows, f"{args.out}{part}.jsonl")
        if part == "planted":
            groups = rows.drop(columns=["corpus", "reason"]).groupby("kind")
            rows = groups.sum().assign(models=groups.size()).reset_index()
        print(markdown(rows.round(3)), flush=True)
