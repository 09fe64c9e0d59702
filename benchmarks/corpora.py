"""The public corpora that benchmarks run on. docs/benchmarks.md says where to get them."""

import argparse
import re
from functools import cache
from pathlib import Path

import pandas as pd

from audit.data.files import read_table


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, required=True, help="folder of the CSV corpora")
    result.add_argument("--nltk", type=Path, help="the corpora folder of NLTK's data")
    return result


def _lines(folder, files):
    return pd.DataFrame(
        (re.sub(r"</?(Pros|Cons)>", "", line).strip(), label)
        for label, name in files.items()
        for line in (folder / name).read_text("latin-1").splitlines()
    ).set_axis(["text", "label"], axis="columns")


def _reuters(folder):
    rows = [line.split() for line in (folder / "cats.txt").read_text().splitlines()]
    frame = pd.DataFrame(
        {"text": (folder / name).read_text("latin-1"), "label": topics[0]}
        for name, *topics in rows
        if len(topics) == 1
    )
    common = frame.label.value_counts().index[:6]
    return frame.assign(label=frame.label.where(frame.label.isin(common), "other"))


def _passages(documents, length):
    """Pairs of words and a label, cut into passages of about `length` words."""
    rows = [
        (" ".join(words[at : at + length]), label)
        for words, label in documents
        for at in range(0, len(words) - length // 2, length)
    ]
    return pd.DataFrame(rows, columns=["text", "label"])


def _reviews(folder):
    paths = sorted(folder.glob("*/*.txt"))
    return _passages(((each.read_text("latin-1").split(), each.parent.name) for each in paths), 150)


def _brown(folder):
    """Without its tags, and with its fifteen genres joined into four."""
    letters = {"press": "abc", "prose": "defgh", "learned": "j", "fiction": "klmnpr"}
    documents = (
        ([word.rpartition("/")[0] for word in path.read_text("latin-1").split()], genre)
        for genre, own in letters.items()
        for path in sorted(folder.glob(f"c[{own}][0-9][0-9]"))
    )
    return _passages(documents, 90)


@cache
def load(name, data, nltk=None):
    """A frame with `text`, `label` and, where the corpus has one, `date`."""
    if name.startswith("crisis"):
        label = {"crisis": "informative", "crisis8": "info_type", "crisis26": "event"}[name]
        frame = read_table(data / "crisis_tweets.csv.gz", "text").rename(columns={label: "label"})
        return frame[["text", "date", "label"]]
    if name in ("kindle", "liar2", "hateval", "stormfront", "banking77", "goemotions"):
        frame = read_table(data / f"{name}.csv.gz", "text").filter(["text", "date", "label"])
        # GoEmotions joins several labels with a bar.
        return frame[~frame.label.astype(str).str.contains("|", regex=False)]
    readers = {
        "sentiment": lambda: read_table(data / "sentiment_human.csv.gz", "text"),
        "reviews": lambda: _reviews(nltk / "movie_reviews"),
        "reuters": lambda: _reuters(nltk / "reuters"),
        "pros_cons": lambda: _lines(
            nltk / "pros_cons", {"pro": "IntegratedPros.txt", "con": "IntegratedCons.txt"}
        ),
        "brown": lambda: _brown(nltk / "brown"),
        "polarity": lambda: _lines(
            nltk / "sentence_polarity", {"pos": "rt-polarity.pos", "neg": "rt-polarity.neg"}
        ),
        "subjectivity": lambda: _lines(
            nltk / "subjectivity", {"plot": "plot.tok.gt9.5000", "quote": "quote.tok.gt9.5000"}
        ),
    }
    frame = readers[name]()
    return frame[frame.text.str.strip() != ""].reset_index(drop=True)
