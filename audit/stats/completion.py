"""Prediction-powered inference (Angelopoulos, Duchi and Zrnic 2023), as stand-ins for labels.

With a share π of the rows labelled at random, ỹ = ŷ + labelled (y - ŷ) / π has the mean of y, for
any guess ŷ. So an estimate that is linear in the labels takes ỹ in their place, and its influence
values give its error. ŷ is the labels' regression on the predictions, so a useless model adds no
noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from audit.core.arrays import Array


@dataclass(frozen=True)
class Completion:
    labels: Array
    noise: Array | None = None
    """What a stand-in adds to a squared error, over the label's own."""


def complete(labels: Array, scores: Sequence[Array], known: Array, weights: Array) -> Completion:
    """`labels` and each of `scores` are rows by classes. Only the `known` labels are read."""
    if known.all():
        return Completion(labels)
    own = weights * known
    mean, root = np.average(labels, 0, own), np.sqrt(own[known])[:, None]
    centred = np.stack([score - np.average(score, 0, own) for score in scores], axis=-1)
    design = (centred[known] * root[..., None]).reshape(-1, len(scores))
    guess = (
        mean + centred @ np.linalg.lstsq(design, np.ravel(root * (labels[known] - mean)), None)[0]
    )
    stands_for, missed = weights.sum() / own.sum(), known[:, None] * (labels - guess)
    return Completion(guess + stands_for * missed, stands_for * (stands_for - 1) * missed**2)


def chance_of_random(known: Array, features: Array) -> float:
    """The p-value of the score test that the features do not say which rows are `known`."""
    features, flags = features - features.mean(axis=0), known - known.mean()
    slopes, _, rank, _ = np.linalg.lstsq(features, flags, 1e-6)
    return float(chdtrc(max(rank, 1), np.sum((features @ slopes) ** 2) / flags.var()))
