"""Labels that look corrupted: among a cause's rows, those that the rest of the text contradicts."""

import numpy as np

from audit.core.arrays import Array
from audit.core.verdict import Finding
from audit.stats.ridge import sparse_ridge
from audit.stats.tolerance import enrichment
from audit.text.rows import FOLDS
from audit.text.tfidf import Tfidf
from audit.workflows.origins import Training

_BY_CHANCE = 0.01


def suspect_labels(finding: Finding, training: Training) -> Array:
    """For each row, the class that it looks like, or -1 where its label is not in doubt."""
    (classes, codes), having = training.classes(finding), training.having(finding)
    taught, none = training.taught(finding), np.full(len(codes), -1)
    clean = ~having & (codes >= 0)
    if not taught.any() or len(np.unique(codes[clean])) < 2:
        return none
    tokens = training.tokenised(
        training.options.text_columns[-1]
        if finding.cause and finding.cause.kind == "value"
        else training.columns(finding)[0]
    ).tokens
    features, labels = Tfidf.fit(tokens)(tokens), np.eye(len(classes), dtype="f4")[codes]
    # It learns from rows without the cause, and never from the row that it judges.
    folds, guesses, prior = np.arange(len(codes)) % FOLDS, none.copy(), labels[clean].mean(axis=0)
    for fold in range(FOLDS):
        train, own = clean & (folds != fold), folds == fold
        weights = sparse_ridge(features[train], labels[train] - prior, 1.0)
        guesses[own] = (features[own] @ weights + prior).argmax(axis=1)
    is_off, peers = guesses != codes, taught | (clean & (codes == codes[taught][0]))
    chance = enrichment(np.sum(is_off & taught), taught.sum(), np.sum(is_off & peers), peers.sum())
    return np.where(is_off & taught, guesses, -1) if chance < _BY_CHANCE else none
