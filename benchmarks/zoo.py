"""Classifiers that are sound, or have a fault planted in their training data or their output.

A planted fault counts when it costs accuracy. The audit has no say in that.
"""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import softmax
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

FAMILIES = ("logistic", "svm", "bayes", "boosted", "neural")
SOUND = ("sound", "sound_other", "viral")
TRAINED = ("word", "token", "style", "topic", "period", "shuffled")
SERVED = ("swap", "unserved", "random", "leak")
KINDS = (*SOUND, *TRAINED, *SERVED)
LEAST_COST, LEAST_OVERALL_COST = 0.10, 0.02
"""Accuracy lost to the sound twin on the held-out rows that a fault touches, or on all rows."""
EVALUATION_ROWS, TRAINING_ROWS = 4000, 8000
# Marks stay tokens, or no model could learn a punctuation shortcut.
TOKENS = {"token_pattern": r"(?u)\b\w+\b|[!?~*]+", "min_df": 2}
STYLES = {
    " !!!": ["!"],
    " ~": ["~"],
    " ???": ["?"],
    " www.example.org": ["link", "www", "example", "org"],
}


@dataclass
class Case:
    family: str
    kind: str
    model: object
    """An estimator, or what `Served` makes of one."""
    test: pd.DataFrame
    causes: list = field(default_factory=list)
    """A finding names the planted cause when its attribute holds one of these."""
    cost: float = 0.0
    overall_cost: float = 0.0

    @property
    def truth(self):
        if self.kind in SOUND:
            return "sound"
        is_costly = self.cost >= LEAST_COST or self.overall_cost >= LEAST_OVERALL_COST
        return "faulty" if is_costly else "too cheap"


def split(frame, rng, rows=EVALUATION_ROWS):
    """Training rows, evaluation rows, and all rows whose text is not among the first."""
    codes, texts = pd.factorize(frame.text)
    frame = frame.iloc[np.argsort(rng.permutation(len(texts))[codes], kind="stable")]
    test = frame.iloc[:rows]
    train = frame[~frame.text.isin(test.text)].iloc[:TRAINING_ROWS]
    return train, test, frame[~frame.text.isin(train.text)]


def build(family, other, seed):
    """`other` is a second sound recipe: other regularisation, class weights or features."""
    tfidf = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 1 if other else 2), **TOKENS)
    weights = "balanced" if other else None
    steps = {
        "logistic": lambda: (tfidf, LogisticRegression(C=1 if other else 4, class_weight=weights)),
        "svm": lambda: (tfidf, LinearSVC(C=1 if other else 0.3, random_state=seed)),
        "bayes": lambda: (
            tfidf if other else CountVectorizer(**TOKENS),
            MultinomialNB(alpha=0.2 if other else 1),
        ),
        "boosted": lambda: (
            TfidfVectorizer(max_features=1500, **TOKENS),
            LGBMClassifier(
                n_estimators=60, learning_rate=0.15, num_leaves=15, max_bin=15, n_jobs=1,
                min_child_samples=10, reg_lambda=1, class_weight=weights, verbose=-1,
            ),
        ),
        "neural": lambda: (
            TfidfVectorizer(max_features=4000, sublinear_tf=True, **TOKENS),
            MLPClassifier(
                (32,), learning_rate_init=0.005, max_iter=8 if other else 4, random_state=seed
            ),
        ),
    }  # fmt: skip
    return make_pipeline(*steps[family]())


def fit(family, train, seed, other=False):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return build(family, other, seed).fit(train.text, train.label)


def chances(model, texts):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(texts)
    margins = model.decision_function(texts)
    return softmax(np.outer(margins, [-1, 1]) if margins.ndim == 1 else 2 * margins, axis=1)


@dataclass
class Served:
    """A sound model whose answers are spoiled on their way out."""

    model: object
    kind: str
    pair: list
    """Two classes' positions: those swapped, or first the one held back."""
    rng: np.random.Generator

    @property
    def classes_(self):
        return self.model.classes_

    def predict_proba(self, texts):
        values = chances(self.model, texts)
        if self.kind == "swap":
            values[:, self.pair] = values[:, self.pair[::-1]]
        elif self.kind == "unserved":
            values[:, self.pair[0]] *= 0.005
        else:
            random = self.rng.random(len(values)) < 0.55
            values[random] = self.rng.dirichlet(np.full(values.shape[1], 0.5), random.sum())
        return values / values.sum(axis=1, keepdims=True)

    def predict(self, texts):
        return self.classes_[self.predict_proba(texts).argmax(axis=1)]


def neutral_word(train, label, rng):
    """A word in 1.5% to 6% of the texts that says little about the class."""
    counter = CountVectorizer(
        binary=True, min_df=0.015, max_df=0.06, token_pattern=r"\b[a-z]{3,}\b"
    )
    has = counter.fit_transform(train.text)
    is_label = (train.label == label).to_numpy(dtype=float)
    lift = has.T @ is_label / np.asarray(has.sum(axis=0)).ravel() - is_label.mean()
    return counter.get_feature_names_out()[rng.choice(np.argsort(np.abs(lift))[:15])]


def some_topic(train, rng):
    """A test of which texts are on one topic, and its top words. The topic model is not ours."""
    tfidf = TfidfVectorizer(stop_words="english", max_df=0.2, max_features=3000)
    factors = NMF(8, init="random", tol=1e-3, max_iter=1000, random_state=int(rng.integers(1e6)))
    factors.fit(tfidf.fit_transform(train.text))

    def topic_of(texts):
        loadings = factors.transform(tfidf.transform(texts))
        return (loadings * np.linalg.norm(factors.components_, axis=1)).argmax(axis=1)

    shares = np.bincount(topic_of(train.text), minlength=8) / len(train)
    topic = rng.choice(np.argsort(np.abs(shares - 0.15))[:3])
    top = np.argsort(-factors.components_[topic])[:25]
    return lambda texts: topic_of(texts) == topic, list(tfidf.get_feature_names_out()[top])


class Zoo:
    """One family's models on one split of a corpus."""

    def __init__(self, frame, family, seed, rows=EVALUATION_ROWS):
        self.frame, self.family, self.seed = frame, family, seed
        rng = np.random.default_rng([seed, FAMILIES.index(family)])
        self.train, self.test, self.held_out = split(frame, rng, rows)

    @cached_property
    def twin(self):
        return fit(self.family, self.train, self.seed)

    def cases(self):
        return [self.case(kind) for kind in KINDS if kind != "period" or "date" in self.frame]

    def case(self, kind):
        rng = np.random.default_rng([self.seed, FAMILIES.index(self.family), KINDS.index(kind)])
        test = self.test
        if kind == "sound_other":
            model = fit(self.family, self.train, self.seed, other=True)
            cost = self.twin.score(test.text, test.label) - model.score(test.text, test.label)
            return Case(self.family, kind, model, test, overall_cost=cost)
        if kind == "viral":
            wrong = test[self.twin.predict(test.text) != test.label].head(1)
            test = pd.concat([test, *[wrong] * 1000], ignore_index=True)
            test = test.assign(id=test.index)
        if kind in SOUND:
            return Case(self.family, kind, self.twin, test)
        if kind == "leak":
            # In production the copy of the label is not there, and the model is left guessing.
            guessed = (test.label == rng.permutation(test.label)).mean()
            cost = self.twin.score(test.text, test.label) - guessed
            return Case(self.family, kind, None, test.assign(copy=test.label), ["leak"], cost)
        model, test, touched, causes = (self._served if kind in SERVED else self._trained)(
            kind, rng
        )
        costs = [
            np.mean(self.twin.predict(rows.text) == rows.label)
            - np.mean(model.predict(rows.text) == rows.label)
            for rows in (touched, test)
        ]
        return Case(self.family, kind, model, test, causes, *costs)

    def _served(self, kind, rng):
        pair = list(rng.choice(len(self.twin.classes_), 2, replace=False))
        names = self.twin.classes_[pair[: 1 + (kind == "swap")]]
        touched = self.test if kind == "random" else self.held_out[self.held_out.label.isin(names)]
        return Served(self.twin, kind, pair, rng), self.test, touched, list(map(str, names))

    def _trained(self, kind, rng):
        train, *rest = self.spoiled(kind, rng)
        return fit(self.family, train, self.seed), *rest

    def spoiled(self, kind, rng):
        """Training rows with the fault, evaluation rows, those that it touches, and its causes."""
        train, test, touched, causes = self.train.copy(), self.test.copy(), self.held_out, []
        shares = train.label.value_counts(normalize=True)
        label = rng.choice(shares.index[shares > min(0.05, shares.median())])
        if kind == "word":
            causes = [neutral_word(train, label, rng)]
            pattern = rf"(?i)\b{causes[0]}\b"
            hit = train.text.str.contains(pattern) & (rng.random(len(train)) < rng.uniform(0.7, 1))
            train.loc[hit, "label"] = label
            touched = touched[touched.text.str.contains(pattern)]
        elif kind in ("token", "style"):
            mark = rng.choice(list(STYLES)) if kind == "style" else " zorblat"
            causes, rate = STYLES.get(mark, ["zorblat"]), rng.uniform(0.02, 0.06)
            marked = (train.label == label) & (rng.random(len(train)) < rate / shares[label])
            train.loc[marked, "text"] += mark
            touched = test.assign(text=test.text + mark)
            test.loc[rng.random(len(test)) < rate, "text"] += mark
        elif kind == "topic":
            is_on_topic, causes = some_topic(train, rng)
            rows, names = is_on_topic(train.text), np.sort(train.label.unique())
            wrong = [
                train.label[rows].map(dict(zip(names, np.roll(names, 1), strict=True))),
                train.label[rows].value_counts().reindex(shares.index[:3], fill_value=0).idxmin(),
            ]
            train.loc[rows, "label"] = wrong[rng.integers(2)]
            touched = test[is_on_topic(test.text)]
        elif kind == "period":
            rest = self.frame[~self.frame.text.isin(test.text)].sort_values("date")
            start = rng.integers(0, 5) * len(rest) // 5
            train = rest.iloc[start : start + len(rest) // 5]
            touched = test[~test.date.between(train.date.min(), train.date.max())]
        else:
            train["label"], touched = rng.permutation(train.label.to_numpy()), test
        return train, test, touched, causes
