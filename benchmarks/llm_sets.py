"""Sets that LLMs wrote, each with the real rows that a team would have, and a real test set."""

import warnings
from dataclasses import dataclass
from functools import cache

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import audit
from audit.text.encoders import embed

TUNED_ON = ("gpt-3.5-turbo", "gpt35", "gpt", "llama")
WRITERS = {
    "tendim balanced": ("gpt-3.5-turbo", "gpt-4"),
    "tendim proportional": ("gpt-3.5-turbo", "gpt-4"),
    "sentiment": ("gpt35", "gpt4"),
    **{
        f"{task} {rows}": ("gpt", "llama", "gpt4", "mistral", "play")
        for task in ("atis", "sst5")
        for rows in (250, 500, 1000)
    },
}
TEST_ROWS = 3000


@dataclass
class Made:
    original: pd.DataFrame
    synthetic: pd.DataFrame
    test: pd.DataFrame
    source: str | None = None


def names(tuning):
    return [
        (task, writer)
        for task, writers in WRITERS.items()
        for writer in writers
        if (writer in TUNED_ON) == tuning
    ]


@cache
def _read(path):
    return audit.read_table(path, "text")


def load(task, writer, data, seed=0):
    corpus, _, variant = task.partition(" ")
    if corpus == "sentiment":
        files = "sentiment_seeds.csv", f"sentiment_{writer}.csv.gz", "sentiment_human.csv.gz"
        original, synthetic, test = (_read(data / name) for name in files)
        return Made(original, synthetic, test.sample(TEST_ROWS, random_state=0), "source_id")
    frame = _read(data / f"llm_{corpus}.csv.gz")
    real, made = frame[frame.source == "real"], frame[frame.source == writer]
    if corpus == "tendim":
        original, made = real[real.split == "base"], made[made.split == variant]
        test = real[~real.text.isin(original.text)].sample(TEST_ROWS, random_state=0)
        made = made.assign(seed_text=made.seed_text.where(made.seed_text.isin(original.text)))
        return Made(
            original[["text", "label"]], made[["text", "label", "seed_text"]], test, "seed_text"
        )
    # The made rows are lower-cased and unpunctuated.
    plain = real.text.str.lower().str.replace(r"[^\w\s]", "", regex=True).str.split().str.join(" ")
    real = real.assign(text=plain).sample(frac=1, random_state=seed)[["text", "label"]]
    original, test = real[: int(variant)], real[int(variant) :]
    return Made(original, made[["text", "label"]], test[~test.text.isin(made.text)].head(TEST_ROWS))


def fit(family, *frames):
    rows = pd.concat(frames)
    features = {
        "linear": TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+|[^\w\s]"),
        "minilm": FunctionTransformer(lambda texts: embed(list(texts), "minilm")),
    }[family]
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(features, LogisticRegression(C=4, class_weight="balanced")).fit(
            rows.text, rows.label
        )


def gain(family, made, rows):
    """In balanced accuracy on the test set, from adding these rows to the original."""
    before, after = (
        balanced_accuracy_score(made.test.label, fit(family, *frames).predict(made.test.text))
        for frames in ([made.original], [made.original, rows])
    )
    return after - before
