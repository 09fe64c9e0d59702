"""Do default intervals cover a known effect, over real texts with simulated outcomes?"""

from functools import cache
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import audit
from audit.effects import estimator
from benchmarks import corpora
from benchmarks.parallel import markdown, run_all

EFFECT = 0.3
SOURCES = ("words", "NMF topics", "length", "LDA topics", "clusters", "nothing")
EXPRESSED = "expressed"
CONTENT = {"stop_words": "english", "min_df": 5, "max_df": 0.3}


def _features(texts, source):
    """Mid-frequency words, or topics that are not the audit's."""
    if source == "NMF topics":
        tfidf = TfidfVectorizer(**CONTENT).fit_transform(texts)
        loadings = NMF(8, init="nndsvd", max_iter=1000, random_state=0).fit_transform(tfidf)
        return loadings / (loadings.sum(axis=1, keepdims=True) + 0.05)
    if source == "LDA topics":
        counts = CountVectorizer(**CONTENT).fit_transform(texts)
        return LatentDirichletAllocation(6, random_state=0).fit_transform(counts)
    if source == "clusters":
        tfidf = TfidfVectorizer(**CONTENT).fit_transform(texts)
        return np.eye(8)[KMeans(8, n_init=1, random_state=0).fit_predict(tfidf)]
    return CountVectorizer(binary=True, min_df=0.02, max_df=0.1).fit_transform(texts)


@cache
def material(name, source, rows, data, folder):
    texts = corpora.load(name, data).text.drop_duplicates()
    texts = texts.sample(min(rows, len(texts)), random_state=0).tolist()
    return texts, joblib.Memory(folder, verbose=0).cache(_features)(texts, source)


def semi_synthetic(name, source, rows, seed, data, folder=None):
    texts, features = material(name, source, rows, data, folder)
    rng = np.random.default_rng([seed, SOURCES.index(source)])
    if source == "words":
        confounder = features[:, rng.choice(features.shape[1], 5, replace=False)].getnnz(axis=1)
    elif source == "length":
        confounder = np.log([len(text.split()) for text in texts])
    else:
        confounder = features @ rng.permutation(np.linspace(-1, 1, features.shape[1]))
    confounder = (confounder - confounder.mean()) / confounder.std() * (source != "nothing")
    treated = rng.random(len(texts)) < expit(-0.5 + 0.7 * confounder.clip(-3, 3))
    outcome = EFFECT * treated + 0.5 * confounder + rng.normal(size=len(texts))
    return pd.DataFrame({"text": texts, "a": treated, "y": outcome})


def expressed(name, rows, seed, data, folder=None):
    """Forty real words express the attribute. Five others, which go along with it, confound it."""
    texts, _ = material(name, "length", rows, data, folder)
    has = CountVectorizer(binary=True, min_df=0.002, max_df=0.1).fit_transform(texts).tocsc()
    rng, shares = np.random.default_rng(seed), has.getnnz(axis=0) / len(texts)
    own = rng.choice(np.flatnonzero(shares < 0.02), 40, replace=False)
    treated = has[:, own].getnnz(axis=1) > 0
    lift = (has.T @ treated.astype(float)) / len(texts) - shares * treated.mean()
    lift[own] = 0
    along = has[:, np.argsort(-lift)[:5]].getnnz(axis=1)
    outcome = EFFECT * treated + 0.3 * along + 0.3 * rng.normal(size=len(texts))
    return pd.DataFrame({"text": texts, "a": treated, "y": outcome})


def one_cell(name, source, rows, seeds, args):
    """The texts are the same in every run, so their representation is fitted once."""
    fit, kept, runs = estimator.fit_representation, {}, []

    def once(spec, dimensions, texts, dropped):
        if (key := len(texts.tokens.ids)) not in kept:
            kept[key] = fit(spec, dimensions, texts, dropped)
        return kept[key]

    for seed in seeds:
        if source == EXPRESSED:
            frame = expressed(name, rows, seed, args.data, args.cache)
        else:
            frame = semi_synthetic(name, source, rows, seed, args.data, args.cache)
        with mock.patch.object(estimator, "fit_representation", once):
            effect = audit.isolated_effect(frame, text="text", treatment="a", outcome="y")
        runs.append(
            {
                "covers": effect.ci[0] <= EFFECT <= effect.ci[1],
                "sampling interval covers": effect.sampling_ci[0]
                <= EFFECT
                <= effect.sampling_ci[1],
                "half-width": (effect.ci[1] - effect.ci[0]) / 2,
                "bias": effect.estimate - EFFECT,
                "naive bias": effect.naive.estimate - EFFECT,
                "within 10%": abs(effect.estimate / EFFECT - 1) < 0.1,
            }
        )
    return pd.DataFrame(runs).assign(corpus=name, confounding=source, rows=rows)


if __name__ == "__main__":
    parser = corpora.parser(__doc__)
    parser.add_argument("--corpora", nargs="+", default=["liar2", "kindle"])
    parser.add_argument("--sources", nargs="+", default=SOURCES, help=f"also: {EXPRESSED}")
    parser.add_argument("--rows", nargs="+", type=int, default=[3000, 10_000, 20_000])
    parser.add_argument("--runs", type=int, default=100, help="for each corpus")
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--cache", help="a folder that keeps the confounders' topic models")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.runs)
    cases = [(c, s, n, seeds, args) for n in args.rows for s in args.sources for c in args.corpora]
    runs = pd.concat(run_all("benchmarks.effect_coverage:one_cell", cases))
    for keys in (["rows", "confounding", "corpus"], ["rows", "confounding"]):
        means = runs.groupby(keys, sort=False).mean(numeric_only=True)
        print(markdown(means.round(3).reset_index()), end="\n\n")
