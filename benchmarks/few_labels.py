"""What does the gate make of a few hundred labels, of none, and of a stream of predictions?"""

import joblib
import numpy as np
import pandas as pd

import audit
from benchmarks import corpora, zoo
from benchmarks.gate import ANSWERED
from benchmarks.parallel import markdown, run_all

KINDS, UNLABELLED = ("sound", "sound_other", "word", "token", "style"), 4000


def _cases(name, family, seed, data):
    """Each with all the held-out rows that a forecast may ask for."""
    frame = corpora.load(name, data).drop_duplicates("text")
    models = zoo.Zoo(frame, family, seed, min(len(frame) // 2, 10_000))
    found = [models.case(kind) for kind in (*KINDS, "topic")]
    return models.train, {case.kind: case for case in found if case.truth != "too cheap"}


def cases(name, family, seed, args):
    return joblib.Memory(args.cache, verbose=0).cache(_cases)(name, family, seed, args.data)


def options_for(case, **more):
    date = "date" if "date" in case.test else None
    return {"text": "text", "date": date, "model": case.model, "may_matter": ANSWERED, **more}


def with_labels(rows, random, chosen=()):
    is_chosen = rows.index.isin(chosen)
    known = (np.arange(len(rows)) < random) | is_chosen
    return rows.assign(label=rows.label.astype(str).where(known), chosen=is_chosen)


def few(name, family, seed, args):
    for case in (own for own in cases(name, family, seed, args)[1].values() if own.kind in KINDS):
        options = options_for(case, label="label")

        def outcome(way, data, case=case, options=options):
            report = audit.audit_model(data, **options, chosen="chosen")
            about = {"way": way, "truth": case.truth, "kind": case.kind, "reason": report.reason}
            return report, about | {"verdict": str(report.verdict)}

        def on_request(rows, count, options=options):
            wanted = audit.rows_to_label(with_labels(rows, 500), **options, rows=count)
            return with_labels(rows, 500, wanted.index)

        rows = case.test.head(500 + UNLABELLED)
        if not args.labels:
            yield outcome("500 + 300 on request", on_request(rows, 300))[1]
        for labels in args.labels:
            report, row = outcome(labels, with_labels(case.test.head(labels + UNLABELLED), labels))
            yield row
            if labels == 500 and (forecast := report.forecast):
                if count := forecast.labels_on_request:
                    yield outcome("forecast, on request", on_request(rows, count))[1] | {
                        "asked": count
                    }
                more = with_labels(case.test.head(forecast.rows + UNLABELLED), forecast.rows)
                yield outcome("forecast, at random", more)[1] | {"asked": forecast.rows - labels}


def shifted(rows, train, rng):
    """Half of the rows, with one topic several times as common."""
    is_on_topic = zoo.some_topic(train, rng)[0](rows.text)
    return rows[is_on_topic | (rng.random(len(rows)) < 0.2)]


def none(name, family, seed, args):
    train, found = cases(name, family, seed, args)
    reference = audit.fit_reference(
        train, text="text", label="label", date=options_for(found["sound"])["date"]
    )
    for case in (found[kind] for kind in ("sound", "sound_other", "word") if kind in found):
        moved = shifted(case.test, train, np.random.default_rng(seed))
        for way, rows in (("same", case.test), ("shifted", moved)):
            options = options_for(case, reference=reference)
            report = audit.audit_model(rows.head(4000).drop(columns="label"), **options)
            yield {"way": way, "truth": case.truth, "kind": case.kind, "reason": report.reason} | {
                "verdict": str(report.verdict),
                "traffic": report.traffic.status,
            }
    yield at_the_limit(found["sound"], train, reference, seed)


def at_the_limit(case, train, reference, seed):
    """A sound model, and a word in about 2% of the texts that moves it as far as would show."""
    rows, rng = case.test.head(4000).drop(columns="label"), np.random.default_rng(seed)
    options = options_for(case, reference=reference)
    size = audit.audit_model(rows, **options).search.smallest_visible
    has = rows.text.str.lower().str.findall(r"\b[a-z]{3,}\b").map(set).explode().value_counts()
    word = rng.choice(has.index[has.between(0.02 * len(rows), 0.025 * len(rows))])
    rarest = np.argmin([np.sum(train.label == own) for own in case.model.classes_])

    def model(texts):
        chances = zoo.chances(case.model, texts)
        found = pd.Series(texts).str.contains(rf"(?i)\b{word}\b").to_numpy()
        chances[found] += share * (np.eye(chances.shape[1])[rarest] - chances[found])
        return pd.DataFrame(chances, columns=case.model.classes_)

    having = rows.text[rows.text.str.contains(rf"(?i)\b{word}\b")]
    share = min(size / (1 - zoo.chances(case.model, having)[:, rarest].mean()), 1)
    report = audit.audit_model(rows, **options | {"model": model})
    return {"way": "of the size that would show", "truth": "faulty", "kind": "word"} | {
        "verdict": str(report.verdict),
        "reason": f"{word} {size:.2f} {report.reason}",
    }


def stream(name, family, seed, args):
    train, found = cases(name, family, seed, args)
    columns, rng = {"text": "text", "date": "date"}, np.random.default_rng([seed, len(family)])
    reference = audit.fit_reference(train, **columns, label="label")
    for kind in (
        own
        for own in ("sound", "sound_other", "topic", "word", "random")
        if own in (*found, "random")
    ):
        case = found.get(kind, found["sound"])
        rows = case.test.drop(columns="label")
        days = pd.to_datetime(rows.date, utc=True)
        start, later = days.quantile(rng.uniform(0.2, 0.8)), zoo.chances(case.model, rows.text)
        if kind == "random":
            later = np.where(rng.random((len(rows), 1)) < 0.5, rng.permutation(later), later)
        is_sound = kind in zoo.SOUND
        before = later if is_sound else zoo.chances(found["sound"].model, rows.text)
        chances = np.where((days >= start).to_numpy()[:, None], later, before)
        timeline = audit.audit_model(
            rows, **columns, predictions=chances, reference=reference
        ).timeline
        verdict, change = "no alarm", timeline.change
        if change:
            true = np.searchsorted(timeline.dates, f"{start:%Y-%m-%d}", side="right") - 1
            verdict = (
                "placed" if not is_sound and abs(change.period - true) <= 1 else "alarm elsewhere"
            )
            # A fault in one subject does nothing until that subject comes up.
            period = np.searchsorted(timeline.dates, days.dt.strftime("%Y-%m-%d"), side="right") - 1
            bites = (
                pd.Series(np.abs(chances - before).max(axis=1) > 0.2).groupby(period).mean() > 0.05
            )
            if verdict != "placed" and bites.any() and abs(change.period - bites.idxmax()) <= 1:
                verdict = "placed where it first moves 5% of the answers"
        yield {"way": f"{name}, {'no change' if is_sound else kind}", "kind": kind} | {
            "truth": "sound" if is_sound else "faulty",
            "verdict": verdict,
            "reason": f"{start} {change}",
        }


def _simulated(rows, seed):
    """Tickets, and a model that reads a word which says nothing."""
    world = audit.simulate(rows, confounding=0, seed=seed)
    has = np.random.default_rng([seed, 1]).random(rows) < 0.04
    chances = np.where(has, 0.97, 0.1 + 0.8 * world.probability)
    text = world.data.text.mask(has, world.data.text + " iphone")
    return world.data.assign(text=text, p=chances), has


def coverage(name, family, seed, args):
    """The truth is the same estimate on 200,000 labelled rows, or for the word is known."""
    whole, has = _simulated(200_000, 0)
    columns = {"text": "text", "label": "label"}
    reference = audit.fit_reference(whole.head(6000), **columns)
    options = columns | {"predictions": "p", "calibrate": False, "reference": reference}
    truth, residual = audit.audit_model(whole, **options).effects, whole.p - whole.label
    for run in range(args.runs):
        rows = _simulated(500 + UNLABELLED, seed * 1000 + run)[0]
        wanted = audit.rows_to_label(with_labels(rows, 500), **options)
        report = audit.audit_model(with_labels(rows, 500, wanted.index), **options, chosen="chosen")
        pairs = [
            (way, getattr(ours, part).ci, getattr(theirs, part).estimate)
            for ours, theirs in zip(report.effects, truth, strict=True)
            for way, part in (("a topic's gap", "gap"), ("its effect on the labels", "label"))
        ]
        gap = residual[has].mean() - residual[~has].mean()
        pairs += [("the word's gap", own.gap.ci, gap) for own in report.search.shortcuts[:1]]
        for way, (low, high), true in pairs:
            yield {
                "way": way,
                "truth": "",
                "verdict": "covers" if low <= true <= high else "misses",
            }


def one(part, name, family, seed, args):
    return [
        {"corpus": name, "family": family} | row
        for row in globals()[part](name, family, seed, args)
    ]


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("part", choices=["few", "none", "stream", "coverage"])
    parser.add_argument(
        "--corpora", nargs="+", default=["kindle", "liar2", "hateval", "stormfront"]
    )
    parser.add_argument("--families", nargs="+", default=zoo.FAMILIES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[700])
    parser.add_argument("--labels", nargs="+", type=int, default=[], help="random ones alone")
    parser.add_argument("--runs", type=int, default=100, help="of the simulation")
    parser.add_argument("--cache", help="a folder that keeps the trained models")
    parser.add_argument("--out", help="a JSON Lines file for every verdict")
    args = parser.parse_args()
    jobs = [
        (args.part, n, f, s, args) for s in args.seeds for n in args.corpora for f in args.families
    ]
    results = pd.DataFrame(
        row for rows in run_all("benchmarks.few_labels:one", jobs) for row in rows
    )
    if args.out:
        audit.write_table(results, args.out)
    table = pd.crosstab([results.way.astype(str), results.truth], results.verdict)
    print(markdown(table.reset_index()))
    if "asked" in results:
        print(results.groupby("way").asked.median().dropna())
