"""How far each shortlisted cue's lift exceeds the baseline's, and whether that is shown."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit.checks.protocol import UNPAIRED_LEEWAY, Context
from audit.checks.shortlist import Shortlist, count, lift
from audit.core.arrays import Array
from audit.data.sources import Totals
from audit.stats.estimate import Summary
from audit.stats.tolerance import bounded_slope
from audit.text.cue_table import CueTable, both_classes
from audit.text.rows import Rows

TRAINING_TEXTS = 5000
"""A model keeps its training sample's noise, however many rows it is audited on. So a modest gap
is judged as if there were no more texts than this."""
LEAST_HARM = 0.0025
"""The gap times the cue's share of the texts. Sound models overfit rare words too."""


@dataclass(frozen=True)
class Gaps:
    baseline: Summary
    """How much likelier the class is with the cue than without, in the baseline."""
    gap: Summary
    is_shown: Array
    is_large: Array
    """Large enough to convict, whether the cue is the cause or only marks the texts."""
    is_unknown: Array
    """The reference lacks the cue, which matters here."""


def paired_gaps(found: Shortlist, sums: Totals, context: Context) -> Gaps:
    """Against the same rows' labels."""
    policy, labelled = context.options, sums["labelled"]
    (texts, total), share = count(labelled), np.divide(*count(sums["model"]))
    model = lift(sums["model"], "audited")
    paired = lift(labelled, "audited") - lift(labelled, "labels")
    # A few dozen texts can look unanimous by chance, so the variance has a floor: that of all
    # texts, or that which these would have if the model were right about them.
    usual, seen = labelled["noise"]["all"][found.classes] / total, texts.clip(1)
    floor = np.maximum(usual, labelled["spread"]["inside"].sum(axis=0) / seen) / seen
    variance = np.maximum(paired.summary.variance, floor)
    gap = Summary(paired.value * (texts > 0), variance, paired.clusters)
    low = gap.interval(tails(found, share, context))[0]
    cautious = gap.value - (gap.value - low) * np.sqrt((texts / share / TRAINING_TEXTS).clip(1))
    is_harmful = low * share > LEAST_HARM
    is_large = is_harmful & (low > context.leeway * policy.min_shortcut)
    is_shown = is_large | (cautious > context.leeway * policy.shortcut_tolerance)
    is_shown &= _is_unwarranted(gap.value, model.value, found)
    if context.is_hard:
        # Rounding to hard labels exaggerates. That is no fault unless the decisions get worse.
        drop = -lift(labelled, "right", per="audited").value
        is_shown &= is_harmful & (drop > policy.min_shortcut)
    labels = (model - paired).summary
    return Gaps(labels, gap, is_shown, is_large, np.zeros(len(texts), dtype=bool))


def tails(found: Shortlist, share: Array, context: Context) -> Array:
    """Each cue's part of the error rate. Half goes by the harm that it could do, which no label
    has a say in."""
    harm = found.effects.clip(1e-9) ** 2 * share
    return np.asarray(context.conviction_alpha * (1 / max(len(harm), 1) + harm / harm.sum()) / 2)


def unpaired_gaps(found: Shortlist, sums: Totals, sample: Rows, context: Context) -> Gaps:
    """Against a reference's labels, as its word model carries them over to these texts."""
    policy, reference, share = context.options, context.stored, np.divide(*count(sums["model"]))
    assert reference
    words, rates = reference.label_model.tfidf.words, reference.word_rates
    is_word = np.array([cue.kind == "word" for cue in found.cues], dtype=bool)
    word = pd.Index(words).get_indexer([cue.name for cue in found.cues])
    texts, is_known = rates.rows[word].clip(1), is_word & (word >= 0)
    scale, expected = stored_scale(sample, context), reference.label_model.score(sample)
    model, carried = lift(sums["model"], "audited") * (1 / scale), lift(sums["model"], "labels")
    # The word model learns a rare word only in part, and the stored lift ignores other subjects.
    baseline = np.maximum(carried.value, both_classes(rates.lift, total=0)[word, found.classes])
    effects = both_classes(CueTable.of(sample).effects(expected), 0)[found.in_table, found.classes]
    value = np.minimum(model.value - baseline, found.effects / scale - effects)
    noise = stored_noise(context)[found.classes] / texts
    gap = Summary(value, (model - carried).summary.variance + noise)
    least = UNPAIRED_LEEWAY * context.leeway * policy.min_shortcut
    is_shown = is_known & (value > least) & (value * share > LEAST_HARM / 2)
    is_shown &= gap.interval(tails(found, share, context))[0] > policy.shortcut_tolerance
    is_shown &= value > found.effects / scale / 2
    is_unknown = is_word & ~is_known & (found.effects * share > LEAST_HARM)
    is_unknown &= found.effects > 2 * least
    return Gaps(Summary(baseline, noise), gap, is_shown, np.zeros_like(is_shown), is_unknown)


def stored_scale(sample: Rows, context: Context) -> float:
    """How far the model shrinks or exaggerates the reference's labels as a whole."""
    assert context.stored
    pair = context.stored.label_model.score(sample), sample.scores[:, context.classes.reported]
    expected, scores = (np.ravel(own - own.mean(axis=0)) for own in pair)
    return bounded_slope(expected, scores, context.options.shrinkage, context.options.exaggeration)


def stored_noise(context: Context) -> Array:
    """The variance of each class's indicator in the reference."""
    assert context.stored
    census = context.stored.census
    shares = (
        np.array([census.class_rows.get(name, 0) for name in context.classes.names]) / census.rows
    )
    return np.asarray(np.maximum(shares * (1 - shares), context.options.min_shortcut))


def _is_unwarranted(gap: Array, lift: Array, found: Shortlist) -> Array:
    """Past half of the cue's effect, ignoring the cue would be nearer the truth than heeding it."""
    return np.asarray(gap > np.maximum(lift, found.effects) / 2)
