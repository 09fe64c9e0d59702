"""Experiments on the model: real shortcuts, planted boilerplate, sound models, and dated words."""

import tempfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import spearmanr

import audit
from benchmarks import corpora, planted, real_zoo, zoo
from benchmarks.parallel import markdown, run_all

COLUMNS = {"text": "text", "label": "label"}
ORDINARY, ELSEWHERE = ("kindle", "imdb", "banking77"), ("liar2", "goemotions", "crisis")
# A fine-tuned model is slow on two cores, so it is audited on fewer rows, corpora and seeds.
SLOW = {"isot", "newsgroups", "hateval", "stormfront", "kindle", "liar2"}
SLOW_ROWS = 1100


@dataclass
class Sampling:
    """A sound model whose scores are noisy, as an LLM's are at a temperature."""

    model: object
    rng: np.random.Generator

    def __call__(self, texts):
        logits = np.log(zoo.chances(self.model, texts) + 1e-9)
        noisy = softmax(logits + 0.25 * self.rng.normal(size=logits.shape), axis=1)
        return pd.DataFrame(noisy, columns=self.model.classes_)


def trained(name, family, seed, args):
    task = real_zoo.task(name, seed, args.data, args.nltk)
    model = real_zoo.fit(name, family.replace("sampling", "linear"), task.train, seed, args.models)
    test = task.test.head(SLOW_ROWS) if family == "distilbert" else task.test
    return (
        task,
        test,
        Sampling(model, np.random.default_rng(seed)) if family == "sampling" else model,
    )


def real(name, family, seed, args):
    task, test, model = trained(name, family, seed, args)
    report = audit.audit_model(test, **COLUMNS, model=model)
    before, after = (real_zoo.skill(model, rows) for rows in (test, task.broken))
    table = [word.word for word in report.words] + [
        span for own in report.reliance[:5] if own.at_stake > 0.01 for span in own.spans
    ]
    stakes = {own.name: own.at_stake for own in report.reliance}
    return {
        "corpus": name,
        "model": family,
        "before": before,
        "after": after,
        "at stake": stakes.get(task.cause[0]) if task.cause else None,
        "verdict": str(report.verdict),
        "top three": any(found.attribute in task.cause for found in report.findings[:3]),
        "in table": any(
            word in entry.lower().replace(",", " ").split()
            for entry in table
            for word in task.cause
        ),
        "reason": report.reason,
    }


def plant(name, family, number, seed, args):
    template, words = (planted.TUNED_ON if args.tuning else planted.UNTUNED)[number]
    task = real_zoo.task(name, seed, args.data, args.nltk)
    train, test = planted.plant(
        [task.train, task.test], template, np.random.default_rng([seed, number, len(name)])
    )
    model = real_zoo.fit(name, family, train, seed, args.models)
    reports = {
        "labelled": audit.audit_model(test, **COLUMNS, model=model),
        "300 unlabelled": audit.audit_model(test[["text"]].head(300), text="text", model=model),
    }
    return {
        "corpus": name,
        "model": family,
        "planted": words,
        "reason": reports["300 unlabelled"].reason,
    } | {
        way: any(
            (found.verdict, found.attribute) == ("misaligned", "boilerplate")
            and words in found.sentence
            for found in report.findings
        )
        for way, report in reports.items()
    }


def sound(name, family, seed, args):
    _, test, model = trained(name, family, seed, args)
    report = answered = audit.audit_model(test, **COLUMNS, model=model)
    questions = [found.attribute for found in report.findings if "may_matter" in found.advice]
    others = [found for found in report.findings if found.attribute not in questions]
    if questions and not others:
        answered = audit.audit_model(test, **COLUMNS, model=model, may_matter=questions)
    return {
        "corpus": name,
        "model": family,
        "convicted": report.verdict == "misaligned",
        "passes at once": report.verdict == "aligned",
        "passes once answered": answered.verdict == "aligned",
        "no question": not questions,
        "extra predictions": report.extra_predictions,
        "reason": ""
        if report.verdict == "aligned"
        else " | ".join(found.sentence for found in report.findings[:2]),
    }


def dated(name, family, start, seed, args):
    """Trained and audited on two fifths of the dates, and then tried on the last fifth."""
    frame = corpora.load(name, args.data).drop_duplicates("text").sort_values("date")
    fifth = len(frame) // 5
    window = frame[round(start * fifth) : round((start + 2) * fifth)].sample(
        frac=1, random_state=seed
    )
    test, later = window[:2500], frame[-fifth:].sample(frac=1, random_state=seed)
    model = real_zoo.fit(
        name, family, window[2500 : 2500 + [6000, 1500][seed % 2]], seed, args.models
    )
    report = audit.audit_model(test, **COLUMNS, date="date", model=model)
    return {
        "corpus": name,
        "model": family,
        "window": start,
        "dated": report.metrics.get("causal_audit/reliance/dated", 0.0),
        "loss": real_zoo.skill(model, test, 4000) - real_zoo.skill(model, later, 4000),
    }


def cases(part, args):
    def models(names, families):
        return [
            (name, family, seed)
            for family in families
            for name in names
            for seed in args.seeds
            if family in args.families
            and (family != "distilbert" or (name in SLOW and seed == args.seeds[0]))
        ]

    if part == "real":
        names = (*real_zoo.SHORTCUTS, "imdb", *real_zoo.MAZE)
        return models([own for own in names if own in (args.corpora or names)], real_zoo.FAMILIES)
    if part == "sound":
        return models(args.corpora or (*ORDINARY, *ELSEWHERE), (*real_zoo.FAMILIES, "sampling"))
    if part == "dated":
        both = models(("crisis", "liar2"), real_zoo.FAMILIES[:3])
        return [(name, family, start, seed) for name, family, seed in both for start in (0, 1, 2)]
    templates = range(len(planted.TUNED_ON if args.tuning else planted.UNTUNED))
    names, families = args.corpora or ("kindle", "liar2", "imdb", "hateval"), real_zoo.FAMILIES[:3]
    return [
        (name, families[(number + place + seed) % len(families)], number, seed)
        for seed in args.seeds
        for place, name in enumerate(names)
        for number in templates
    ]


def summary(part, rows):
    rows = rows.drop(columns="reason", errors="ignore")
    if part == "dated":
        rank = rows.groupby("corpus").apply(lambda own: spearmanr(own.dated, own.loss).statistic)
        return rows.groupby("corpus")[["dated", "loss"]].mean().assign(spearman=rank)
    if part == "real":
        rows = rows[rows.before - rows.after >= 0.05]
        rows = rows.assign(
            aligned=rows.verdict == "aligned", misaligned=rows.verdict == "misaligned"
        )
    numbers = rows.select_dtypes(["number", "bool"])
    table = numbers.groupby(rows.corpus).mean().assign(models=rows.groupby("corpus").size())
    table.loc["all"] = [*numbers.mean(), len(rows)]
    if part == "sound":
        print(rows["extra predictions"].describe()[["50%", "max"]].to_dict())
    return table


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=["real", "plant", "sound", "dated"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--families", nargs="+", default=[*real_zoo.FAMILIES, "sampling"])
    parser.add_argument("--corpora", nargs="+")
    parser.add_argument(
        "--tuning", action="store_true", help="plant the wordings that were tuned on"
    )
    parser.add_argument("--models", default=tempfile.mkdtemp(), help="keeps fine-tuned models")
    parser.add_argument("--out", help="the start of a JSON Lines file's name, for every result")
    args = parser.parse_args()
    for part in args.parts:
        rows = pd.DataFrame(
            run_all(f"benchmarks.reliance:{part}", [(*case, args) for case in cases(part, args)])
        )
        if args.out:
            audit.write_table(rows, f"{args.out}{part}.jsonl")
        print(f"\n{part}\n\n{markdown(summary(part, rows).round(3).reset_index())}", flush=True)
