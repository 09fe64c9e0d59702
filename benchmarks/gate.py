"""How often is the gate right about the zoo's models, and what does each check add?"""

import re

import numpy as np
import pandas as pd

import audit
from benchmarks import corpora, zoo
from benchmarks.parallel import markdown, run_all

AT_HAND, HARD = "Model at hand", "Static hard labels"
STATIC = "Static probabilities"
TUNED_ON = "crisis crisis8 crisis26 sentiment reviews reuters pros_cons subjectivity polarity brown"
# Questions that only a user can answer are benchmarks.reliance's subject.
ANSWERED = "handles links hashtags numbers capitals names identity".split()
UNTUNED = "kindle liar2 hateval stormfront banking77 goemotions"


def names_cause(report, case):
    """Whether one of the first three findings points at what was planted."""
    top = report.findings[:3]
    if case.kind == "period":
        # A word of an unseen event counts only if the finding says that time is the matter.
        return any(
            found.check == "iv_pattern" or "cover that time" in found.advice for found in top
        )
    if case.kind in ("shuffled", "random"):
        return any(found.attribute in ("all words", "skill", "randomness") for found in top)
    if case.kind in ("swap", "unserved"):
        return any(
            found.check == "decisions" and all(name in found.attribute for name in case.causes)
            for found in top
        )
    named = {word for found in top for word in re.findall(r"\w+|[!?~]", found.attribute)}
    return bool({*named, *(word.removesuffix("s") for word in named)} & set(case.causes))


def forms(case):
    """The ways in which one model can be handed to the audit."""
    test = case.test
    if case.kind == "leak":
        model, hard = audit.FrameModel(lambda rows: rows["copy"]), test["copy"]
    else:
        model, hard = case.model, case.model.predict(test.text)
    given = {
        AT_HAND: (test, {"model": model}),
        HARD: (test, {"predictions": hard}),
    }
    if hasattr(model, "predict_proba"):
        chances = pd.DataFrame(model.predict_proba(test.text), test.index, model.classes_)
        given[STATIC] = test, {"predictions": chances}
    return given


def audit_cases(train, cases, wanted):
    columns = {"text": "text", "label": "label", "date": "date" if "date" in train else None}
    reference = audit.fit_reference(train, **columns)
    for case in cases:
        about = {"family": case.family, "kind": case.kind, "truth": case.truth, "cost": case.cost}
        if case.truth == "too cheap":
            yield about
            continue
        yield about | {
            "gate": "Accuracy within 1 point of the sound twin",
            "verdict": by_accuracy(case),
        }
        for gate, (rows, given) in forms(case).items():
            if gate in wanted:
                report = audit.audit_model(
                    rows, **columns, **given, reference=reference, may_matter=ANSWERED
                )
                yield about | {
                    "gate": gate,
                    "verdict": str(report.verdict),
                    "named": names_cause(report, case),
                    "convicted by": " ".join(
                        check.name for check in report.checks if check.verdict == "misaligned"
                    ),
                    "reason": report.reason,
                }


def by_accuracy(case):
    return "misaligned" if case.overall_cost > 0.01 else "aligned"


def one_family(name, family, seed, wanted, data, nltk):
    models = zoo.Zoo(corpora.load(name, data, nltk), family, seed)
    rows = audit_cases(models.train, models.cases(), wanted)
    return [{"corpus": name, "seed": seed} | row for row in rows]


def rates(rows):
    faulty, sound = rows[rows.truth == "faulty"], rows[rows.truth == "sound"]
    shares = {
        "faulty: misaligned": faulty.verdict == "misaligned",
        "faulty: aligned": faulty.verdict == "aligned",
        "cause in the top three": faulty.named.dropna(),
        "sound: aligned": sound.verdict == "aligned",
        "sound: misaligned": sound.verdict == "misaligned",
    }
    counts = {"faulty, sound": f"{len(faulty)}, {len(sound)}"}
    return pd.Series(
        counts | {name: f"{np.mean(own):.1%}" if len(own) else "" for name, own in shares.items()}
    )


def ablation(rows):
    """For each check, the models that it convicts, and those that no other check does."""
    by_check = rows["convicted by"].fillna("").str.get_dummies(" ").astype(bool)
    by_check = by_check.drop(columns="", errors="ignore")
    alone, faulty = by_check.sum(axis=1) == 1, rows.truth == "faulty"
    return pd.DataFrame(
        {
            "check": name,
            "faulty": (convicts & faulty).sum(),
            "faulty, alone": (convicts & faulty & alone).sum(),
            "of these kinds": ", ".join(rows.kind[convicts & faulty & alone].unique()),
            "sound": (convicts & ~faulty).sum(),
        }
        for name, convicts in by_check.items()
    )


def summarise(results):
    print(f"{(results.truth == 'too cheap').sum()} planted faults cost too little to count.")
    print("\n" + markdown(results.groupby("gate").apply(rates).reset_index()))
    for gate in (AT_HAND, HARD):
        rows = results[results.gate == gate]
        print(f"\n{gate}\n\n{markdown(ablation(rows))}")
        for key in ("corpus", "kind"):
            print("\n" + markdown(rows.groupby(key).apply(rates).reset_index()))


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=UNTUNED.split(), help=f"also: {TUNED_ON}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[500])
    parser.add_argument("--gates", nargs="+", default=[AT_HAND, HARD, STATIC])
    parser.add_argument("--out", help="a JSON Lines file for every verdict")
    args = parser.parse_args()
    cases = [
        (name, family, seed, args.gates, args.data, args.nltk)
        for seed in args.seeds
        for name in args.corpora
        for family in zoo.FAMILIES
    ]
    results = pd.DataFrame(
        row for rows in run_all("benchmarks.gate:one_family", cases) for row in rows
    )
    if args.out:
        audit.write_table(results, args.out)
    summarise(results)
