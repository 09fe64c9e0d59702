"""Measure the privacy check on held-out real rows, on injected leaks and on LLM-written sets."""

import numpy as np
import pandas as pd

from audit.checks.privacy import Privacy, PrivacyPolicy
from audit.checks.protocol import Context
from audit.data.files import read_table
from audit.models.refusals import is_refusal
from audit.text.shared_content import ORIGINAL, find_overlaps
from benchmarks import corpora
from benchmarks.parallel import markdown

TUNING_CORPORA = """
    crisis_tweets hateval kindle banking77 isot_titles goemotions newsgroups_religion
""".split()
HELD_OUT_CORPORA = """
    clinc150 liar2 amazon_domains stormfront hatexplain cebab imdb_revised spamassassin
""".split()
SIZES = [(500, 500), (500, 3000), (3000, 500)]
"""The counts of original rows and of held-out rows."""
LEAK_COUNT = 20
LEAK_TEMPLATES = {
    "emails": "write to {word}@example.org",
    "numbers": "call 415-555-{number:04}",
    "links": "see https://example.org/{word}",
    "handles": "ask @{word}",
    "addresses": "deliver to {number} {name} Street",
    "names": "signed by Ottoline {name}",
}


def read_texts(data_directory, name):
    return read_table(data_directory / f"{name}.csv.gz", "text").text.fillna("")


def run_check(original_texts, synthetic_texts):
    """Return the subjects of the findings, and a mask of the rows that would be dropped."""
    overlaps = find_overlaps(list(synthetic_texts), {ORIGINAL: list(original_texts)})
    check = Privacy(overlaps, np.arange(len(synthetic_texts)))
    result = check.judge({}, None, Context(PrivacyPolicy(), None, None, None))
    is_dropped = np.isin(np.arange(len(synthetic_texts)), result.details["overlapping_rows"])
    return [finding.attribute for finding in result.findings], is_dropped


def inject_leaks(original_texts, synthetic_texts, rng):
    """Give `LEAK_COUNT` pairs of rows an identifier of each type, and as many a shared passage."""
    original_texts, synthetic_texts = list(original_texts), list(synthetic_texts)
    leaking_rows = {}
    for type_index, (content_type, template) in enumerate(LEAK_TEMPLATES.items()):
        leaking_rows[content_type] = type_index * LEAK_COUNT + np.arange(LEAK_COUNT)
        for row in leaking_rows[content_type]:
            word = "".join(rng.choice(list("abcdefghiklmnoprstu"), 8))
            leak = template.format(word=word, name=word.title(), number=rng.integers(1000, 10_000))
            original_texts[row] += f", {leak}"
            synthetic_texts[row] += f", {leak}"
    long_texts = [text.split() for text in original_texts[::-1] if len(text.split()) >= 14]
    passages = [" ".join(words[-25:]) for words in long_texts[:LEAK_COUNT]]
    leaking_rows["passages"] = len(LEAK_TEMPLATES) * LEAK_COUNT + np.arange(len(passages))
    for row, passage in zip(leaking_rows["passages"], passages, strict=True):
        synthetic_texts[row] += f" {passage}"
    return original_texts, synthetic_texts, leaking_rows


def measure_corpus(name, texts, trial_count):
    failures, drop_rates = [], []
    for seed in range(trial_count):
        shuffled = texts.sample(frac=1, random_state=seed)
        for original_count, held_out_count in SIZES:
            if original_count < len(shuffled):
                held_out = shuffled[original_count : original_count + held_out_count]
                subjects, is_dropped = run_check(shuffled[:original_count], held_out)
                failures.append(subjects)
                drop_rates.append(is_dropped.mean())
    rng = np.random.default_rng(0)
    original, synthetic, leaking_rows = inject_leaks(texts[:500], texts[500:1000], rng)
    subjects, is_dropped = run_check(original, synthetic)
    leak_is_dropped = is_dropped[np.concatenate(list(leaking_rows.values()))]
    return {
        "corpus": name,
        "held-out sets that pass": f"{failures.count([])} of {len(failures)}",
        "false findings": ", ".join(subject for subjects in failures for subject in subjects),
        "their rows dropped": f"{min(drop_rates):.1%} to {max(drop_rates):.1%}",
        "leak types with no finding": ", ".join(sorted(leaking_rows.keys() - subjects)),
        "leaking rows dropped": f"{leak_is_dropped.sum()} of {len(leak_is_dropped)}",
        "read as refusals": f"{sum(map(is_refusal, texts))} of {len(texts):,}",
    }


def iterate_generated_sets(data_directory):
    """Yield the name, the original texts and the synthetic texts of each LLM-written set."""
    seeds = read_table(data_directory / "sentiment_seeds.csv", "text").text
    yield "sentiment gpt4", seeds, read_texts(data_directory, "sentiment_gpt4")
    for corpus in ("tendim", "danish", "ag_news", "fb", "agnews_scratch"):
        frame = read_table(data_directory / f"llm_{corpus}.csv.gz", "text").fillna("")
        is_real = frame.source == "real"
        original = frame[frame.split == "base"] if "split" in frame else frame[is_real]
        synthetic = frame[~is_real & (frame.source != "gpt-3.5-turbo")]
        for writer, rows in synthetic.groupby("source"):
            yield f"{corpus} {writer}", original.text, rows.text


def measure_generated_set(name, original_texts, synthetic_texts):
    subjects, is_dropped = run_check(original_texts, synthetic_texts)
    return {
        "set": name,
        "originals": len(original_texts),
        "rows": len(synthetic_texts),
        "findings": ", ".join(subjects) or "none",
        "rows dropped": f"{is_dropped.mean():.1%}",
    }


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the corpora that were tuned on")
    parser.add_argument("--trials", type=int, default=3, help="for each corpus and size")
    args = parser.parse_args()
    results = [
        measure_corpus(name, read_texts(args.data, name), args.trials)
        for name in (TUNING_CORPORA if args.tuning else HELD_OUT_CORPORA)
    ]
    print(markdown(pd.DataFrame(results)), flush=True)
    if not args.tuning:
        results = [measure_generated_set(*case) for case in iterate_generated_sets(args.data)]
        print(markdown(pd.DataFrame(results)))
