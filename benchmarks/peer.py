"""The same audit as a user would assemble it from gensim, linearmodels and DoubleML."""

import warnings

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from gensim.corpora import Dictionary
from gensim.models import LdaModel
from gensim.parsing.preprocessing import STOPWORDS
from gensim.utils import simple_preprocess
from linearmodels.iv import IV2SLS
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

TOPICS, PERIODS = 5, 24


def run(frame, probabilities, words, dimensions=80):
    """One pass of LDA, as is gensim's default."""
    warnings.simplefilter("ignore")
    documents = [[w for w in simple_preprocess(text) if w not in STOPWORDS] for text in frame.text]
    dictionary = Dictionary(documents)
    dictionary.filter_extremes(no_below=2, no_above=0.3, keep_n=5000)
    bags = [dictionary.doc2bow(each) for each in documents]
    gamma = LdaModel(bags, TOPICS, dictionary, random_state=0, eval_every=None).inference(bags)[0]
    shares = gamma / gamma.sum(axis=1, keepdims=True)

    labels = pd.get_dummies(frame.label, dtype=float).to_numpy()
    classes = [1] if labels.shape[1] == 2 else range(labels.shape[1])
    outcomes = [each[:, number] for number in classes for each in (labels, probabilities)]
    periods = pd.qcut(pd.to_datetime(frame.date).rank(method="first"), PERIODS, labels=False)
    instruments = pd.get_dummies(periods, drop_first=True, dtype=float).to_numpy()
    for outcome in outcomes:
        IV2SLS(outcome, np.ones(len(frame)), shares[:, 1:], instruments).fit(cov_type="robust")

    tfidf = TfidfVectorizer(min_df=3, max_features=6000, stop_words=words)
    rest = TruncatedSVD(dimensions, random_state=0).fit_transform(tfidf.fit_transform(frame.text))
    treatments = [frame.text.str.contains(rf"\b{word}\b", case=False) for word in words]
    treatments += [share > np.quantile(share, 0.8) for share in shares.T]
    for treatment in treatments:
        for outcome in outcomes:
            data = DoubleMLData.from_arrays(rest, outcome, np.asarray(treatment, dtype=float))
            model = DoubleMLIRM(data, Ridge(), LogisticRegression(), score="ATTE", n_folds=5)
            model.fit().sensitivity_analysis()
