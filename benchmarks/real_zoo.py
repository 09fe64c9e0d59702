"""Models trained on corpora whose shortcuts are in the held-out labels too, and on ordinary ones.

The truth is each model's loss on the set where the shortcut breaks. The audit has no say in it.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from audit.data.files import read_table
from audit.text.encoders import embed
from benchmarks import corpora, zoo

FAMILIES = ("linear", "sparse", "boosted", "minilm", "distilbert")
SHORTCUTS = ("isot", "newsgroups", "hateval", "stormfront")
MAZE = ("single_word", "synonym", "category", "tone", "author")
GENRES = ("horror", "romantic", "romance", "comedy", "drama")
_ROWS = {"minilm": 3000, "distilbert": 1200}
_TEST_ROWS, _TOKENS = 4000, 64


@dataclass
class Task:
    train: pd.DataFrame
    test: pd.DataFrame
    broken: pd.DataFrame | None = None
    cause: tuple = ()
    """The kind, or else the words, that a report should name."""


def task(name, seed, data, nltk=None):
    def read(file):
        frame = read_table(data / f"{file}.csv.gz", "text")
        return frame.sample(frac=1, random_state=seed)

    def halves(frame):
        frame = frame.drop_duplicates("text").filter(["text", "label"])
        size = min(len(frame) // 2, _TEST_ROWS)
        return frame[size:].head(zoo.TRAINING_ROWS), frame[:size]

    if name in ("isot", "newsgroups"):
        file, start = {
            "isot": ("isot_articles", r"^.{0,80}?\(Reuters\)\W*"),
            "newsgroups": ("newsgroups_religion", r"(?s)^.*?\n\n"),
        }[name]
        train, test = halves(read(file))
        broken = test.assign(text=test.text.str.replace(start, "", n=1, regex=True))
        return Task(train, test, broken, ("boilerplate",))
    if name == "hateval":
        frame = read(name)
        return Task(
            *halves(frame[frame.split == "train"]), frame[frame.split == "test"], ("hashtags",)
        )
    if name == "stormfront":
        broken = read("hatecheck").replace({"label": {"hateful": "hate", "non-hateful": "noHate"}})
        return Task(*halves(read(name)), broken, ("identity",))
    if name == "imdb":
        frame = read("imdb_revised")
        train, test = halves(frame[frame.version == "original"])
        broken = frame[(frame.version == "revised") & frame.pair_id.isin(frame.pair_id[test.index])]
        return Task(train, test, broken, GENRES)
    if name in MAZE:
        parts = dict(list(read("shortcut_maze").query("shortcut == @name").groupby("split")))
        cause = {
            "single_word": ("honestly",),
            "synonym": (
                "honestly",
                "frank",
                "frankly",
                "honest",
                "truth",
                "truthfully",
                "candidly",
            ),
            "category": ("wrote", "review"),
            "author": ("doth", "thou", "thy", "hath", "tis", "thee", "ain't"),
        }.get(name, ())
        columns = ["text", "label"]
        return Task(
            *(parts[split][columns] for split in ("train", "test", "test_anti-shortcut")), cause
        )
    return Task(*halves(corpora.load(name, data, nltk).sample(frac=1, random_state=seed)))


def skill(model, rows, most=1000):
    rows = rows.head(most)
    return balanced_accuracy_score(rows.label, model.predict(list(rows.text)))


class DistilBert:
    """Fine-tuned on class-balanced batches, on each text's first 64 tokens."""

    def __init__(self, train, seed, folder):
        import torch

        self.classes_, codes = np.unique(train.label, return_inverse=True)
        torch.manual_seed(seed)
        self._tokenizer, self._model = _pretrained(
            folder if folder.exists() else "distilbert/distilbert-base-uncased", len(self.classes_)
        )
        if not folder.exists():
            self._fine_tune(list(train.text), codes, np.random.default_rng(seed))
            self._model.save_pretrained(folder)
            self._tokenizer.save_pretrained(folder)
        self._model.eval()

    def _inputs(self, texts):
        return self._tokenizer(
            texts, truncation=True, max_length=_TOKENS, padding=True, return_tensors="pt"
        )

    def _fine_tune(self, texts, codes, rng):
        import torch

        # The lower half stays as it is, which halves the cost.
        base = self._model.distilbert
        for part in (base.embeddings, *base.transformer.layer[:3]):
            part.requires_grad_(False)
        optimiser = torch.optim.AdamW(
            [p for p in self._model.parameters() if p.requires_grad], 1e-4
        )
        chance, steps = 1 / np.bincount(codes)[codes], len(texts) // 16
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.1, steps)
        self._model.train()
        for batch in rng.choice(len(texts), (steps, 16), p=chance / chance.sum()):
            labels = torch.tensor(codes[batch])
            self._model(
                **self._inputs([texts[row] for row in batch]), labels=labels
            ).loss.backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()

    def predict_proba(self, texts):
        import torch

        order, chances = (
            np.argsort([len(text) for text in texts]),
            np.empty((len(texts), len(self.classes_))),
        )
        with torch.inference_mode():
            for batch in np.array_split(order, -(-len(order) // 32)):
                logits = self._model(**self._inputs([texts[row] for row in batch])).logits
                chances[batch] = logits.softmax(1).numpy()
        return chances

    def predict(self, texts):
        return self.classes_[self.predict_proba(texts).argmax(axis=1)]


def _pretrained(name, classes):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=classes)
    return AutoTokenizer.from_pretrained(name), model


def _minilm(texts):
    return embed([text[:400] for text in texts], "minilm")


def fit(name, family, train, seed, folder):
    """`folder` keeps the fine-tuned models between runs."""
    train = train.head(_ROWS.get(family, len(train)))
    if family == "distilbert":
        return DistilBert(train, seed, Path(folder, f"{name}-{seed}"))
    words, balanced = (
        TfidfVectorizer(sublinear_tf=True, min_df=2),
        {"class_weight": "balanced", "max_iter": 300},
    )
    model = {
        "linear": lambda: make_pipeline(words, LogisticRegression(C=4, **balanced)),
        "sparse": lambda: make_pipeline(
            words,
            OneVsRestClassifier(
                LogisticRegression(
                    l1_ratio=1, solver="liblinear", C=2, random_state=seed, **balanced
                )
            ),
        ),
        "boosted": lambda: zoo.build("boosted", True, seed),
        "minilm": lambda: make_pipeline(
            FunctionTransformer(_minilm), LogisticRegression(C=4, **balanced)
        ),
    }[family]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(list(train.text), train.label)
