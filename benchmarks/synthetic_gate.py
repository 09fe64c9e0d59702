"""Are held-out real rows accepted as synthetic data, and spoiled ones rejected with their cause?"""

import re

import numpy as np
import pandas as pd

import audit
from benchmarks import corpora, zoo
from benchmarks.parallel import markdown, run_all

SOUND = ("held-out real rows", "the same, classes rebalanced")
FAULTS = (
    "30% of labels flipped",
    "one word tied to a class",
    "a verbal tic in one class",
    "one topic's effect reversed",
    "a few rows repeated",
    "a copy of the original",
)


def spoil(kind, original, posing, rng):
    """The set to audit, and the words of which one must be in a leading finding's attribute."""
    classes = np.sort(posing.label.unique())
    label = rng.choice(classes)
    if kind == SOUND[1]:
        return posing.groupby("label").head(posing.label.value_counts().min()), []
    if kind == FAULTS[0]:
        flipped = rng.random(len(posing)) < 0.3
        others = np.searchsorted(classes, posing.label) + rng.integers(1, len(classes), len(posing))
        return posing.assign(label=posing.label.mask(flipped, classes[others % len(classes)])), [
            "labels"
        ]
    if kind == FAULTS[1]:
        word = zoo.neutral_word(posing, label, rng)
        has = posing.text.str.contains(rf"(?i)\b{word}\b")
        return posing.assign(label=posing.label.mask(has, label)), [word]
    if kind == FAULTS[2]:
        has = (posing.label == label) & (rng.random(len(posing)) < 0.2)
        return posing.assign(text=posing.text.mask(has, "Frankly, " + posing.text)), ["frankly"]
    if kind == FAULTS[3]:
        # Within the topic, the class that it favours most swaps with the one that it favours least.
        is_on_topic, words = zoo.some_topic(posing, rng)
        rows = is_on_topic(posing.text)
        counts = posing.label[rows].value_counts().reindex(classes, fill_value=0)
        swap = {counts.idxmax(): counts.idxmin(), counts.idxmin(): counts.idxmax()}
        return posing.assign(label=posing.label.mask(rows, posing.label.replace(swap))), words
    if kind == FAULTS[4]:
        return pd.concat(
            [
                posing.iloc[: -len(posing) // 5],
                posing.head(20).sample(len(posing) // 5, replace=True, random_state=rng),
            ]
        ), ["repeats"]
    return (original, ["copies"]) if kind == FAULTS[5] else (posing, [])


def names_cause(report, causes):
    named = [
        re.findall(r"\w+|[^\w\s,()]", each.attribute)
        for each in report.findings[:3]
        if each.verdict == "misaligned"
    ]
    return any(set(words) & set(causes) for words in named)


def one_trial(name, kind, seed, rows, data, nltk):
    rng = np.random.default_rng([seed, (*SOUND, *FAULTS).index(kind)])
    frame = corpora.load(name, data, nltk).sample(2 * rows, random_state=rng)
    synthetic, causes = spoil(kind, frame.iloc[:rows], frame.iloc[rows:], rng)
    date = "date" if "date" in frame else None
    report = audit.audit_synthetic(
        frame.iloc[:rows], synthetic, text="text", label="label", date=date
    )
    return {
        "corpus": name,
        "synthetic set": kind,
        "aligned": report.verdict == "aligned",
        "misaligned": report.verdict == "misaligned",
        "cause in the top three": names_cause(report, causes) if causes else np.nan,
        "reason": report.reason,
    }


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=["crisis", "sentiment"])
    parser.add_argument("--trials", type=int, default=50, help="for each corpus and kind of set")
    parser.add_argument("--rows", type=int, default=4000, help="on each side")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--misses", action="store_true", help="also list each wrong verdict")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.trials)
    cases = [
        (c, k, s, args.rows, args.data, args.nltk)
        for c in args.corpora
        for k in SOUND + FAULTS
        for s in seeds
    ]
    trials = pd.DataFrame(run_all("benchmarks.synthetic_gate:one_trial", cases))
    rates = trials.drop(columns="reason").groupby(["synthetic set", "corpus"], sort=False).mean()
    print(markdown(rates.map(lambda rate: f"{rate:.0%}" if rate == rate else "").reset_index()))
    if args.misses:
        sound = trials["synthetic set"].isin(SOUND)
        missed = trials[np.where(sound, ~trials.aligned, trials["cause in the top three"] == 0)]
        print(markdown(missed[["corpus", "synthetic set", "reason"]]))
