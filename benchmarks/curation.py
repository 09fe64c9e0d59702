"""Are LLM-made sets that help accepted, and are faults planted in them refused or cured?"""

import time

import numpy as np
import pandas as pd

import audit
from benchmarks import corpora, llm_sets, zoo
from benchmarks.parallel import markdown, run_all
from benchmarks.synthetic_gate import FAULTS, spoil

WORTH, HARM = 0.02, -0.01


def curated(made, synthetic):
    source = made.source if made.source in synthetic else None
    return audit.curate_synthetic(
        made.original, synthetic, text="text", label="label", source=source
    )


def gains(task, writer, seed, args):
    made = llm_sets.load(task, writer, args.data, seed)
    result = curated(made, made.synthetic)
    estimate, is_accepted = result.report.gain.synthetic, result.verdict == "aligned"
    about = {
        "set": f"{task} {writer}",
        "whole aligned": result.before.verdict == "aligned",
        "accepted": is_accepted,
        "rows kept": result.kept / len(made.synthetic),
        "estimate": estimate.estimate,
        "reason": "" if is_accepted else result.reason,
    }
    rows = []
    for family in args.families:
        whole, kept = (llm_sets.gain(family, made, own) for own in (made.synthetic, result.data))
        covers = estimate.ci[0] <= kept <= estimate.ci[1]
        rows.append(about | {"model": family, "whole": whole, "kept": kept, "covers": covers})
    return rows


def is_cured(kind, made, kept, causes):
    """Whether a model trained on the kept rows does as one trained on the set before the fault."""
    if kind == FAULTS[0]:
        return (kept.label != made.synthetic.label[kept.index]).mean() < 0.05
    if kind in FAULTS[4:]:
        return (kept.text.duplicated() | kept.text.isin(made.original.text)).mean() < 0.05
    clean, model = (llm_sets.fit("linear", made.original, own) for own in (made.synthetic, kept))
    rows = made.test.assign(text=f"{causes[0]}, " + made.test.text)
    if kind == FAULTS[3]:
        rows = made.test[made.test.text.str.contains(rf"(?i)\b(?:{'|'.join(causes[:5])})\b")]
    lost = np.mean(clean.predict(rows.text) == rows.label) - np.mean(
        model.predict(rows.text) == rows.label
    )
    return lost < zoo.LEAST_COST


def faults(task, writer, seed, args):
    made, rows = llm_sets.load(task, writer, args.data, seed), []
    for number, kind in enumerate(FAULTS):
        rng = np.random.default_rng([seed, number, len(made.synthetic)])
        spoiled, causes = spoil(kind, made.original, made.synthetic, rng)
        result = curated(made, spoiled)
        refused = result.verdict != "aligned"
        cured = not refused and is_cured(kind, made, result.data, causes)
        rows.append(
            {
                "set": f"{task} {writer}",
                "fault": kind,
                "refused": refused,
                "cured": cured,
                "either": refused or cured,
                "reason": result.reason,
            }
        )
    real = curated(made, made.test)
    return [
        *rows,
        {
            "set": task,
            "fault": "none: held-out real rows",
            "refused": real.verdict != "aligned",
            "reason": real.reason,
        },
    ]


def summarise_gains(rows):
    def summary(own):
        worth, accepted = own[own.whole >= WORTH], own[own.accepted]
        kept = worth[worth.accepted]
        return pd.Series(
            {
                "sets": len(own),
                "gain 2 points": len(worth),
                "of those, accepted": len(kept),
                "their gain kept": f"{(kept.kept / kept.whole).mean():.0%}",
                "accepted that cost over 1 point": (accepted.kept < HARM).sum(),
                "worst": f"{100 * accepted.kept.min():+.1f}",
                "interval covers": own.covers.sum(),
            }
        )

    return rows.groupby("model").apply(summary).reset_index()


def speed(args):
    """Each text is two real ones of one class, so that there are enough different ones."""
    frame = corpora.load("kindle", args.data).sample(frac=1, random_state=0)
    original, pool, rng = frame[:500], frame[500:], np.random.default_rng(0)
    for size in (20_000, 200_000):
        rows = pool.sample(size, replace=True, random_state=rng)
        others = rows.groupby("label").text.transform(lambda own: rng.permutation(own))
        start = time.perf_counter()
        result = audit.curate_synthetic(
            original,
            rows.assign(text=rows.text + " " + others.to_numpy()),
            text="text",
            label="label",
        )
        print(
            f"{size:,} rows: {time.perf_counter() - start:.0f} s; {result.verdict}, "
            f"{result.kept:,} kept",
            flush=True,
        )


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=["gains", "faults", "speed"])
    parser.add_argument("--tuning", action="store_true", help="the writers that were tuned on")
    parser.add_argument("--families", nargs="+", default=["linear", "minilm"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, help="take only every so many sets")
    parser.add_argument("--out", help="the start of a JSON Lines file's name, for every result")
    args = parser.parse_args()
    for part in args.parts:
        if part == "speed":
            speed(args)
            continue
        cases = [(*name, args.seed, args) for name in llm_sets.names(args.tuning)[:: args.every]]
        rows = pd.DataFrame(
            row for own in run_all(f"benchmarks.curation:{part}", cases) for row in own
        )
        if args.out:
            audit.write_table(rows, f"{args.out}{part}.jsonl")
        if part == "gains":
            print(markdown(summarise_gains(rows)), flush=True)
        else:
            counts = (
                rows[["refused", "cured", "either"]].eq(True).groupby(rows.fault, sort=False).sum()
            )
            print(markdown(counts.assign(sets=len(cases)).reset_index()), flush=True)
