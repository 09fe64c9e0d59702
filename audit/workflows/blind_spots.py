"""Blind spots: effects that the labels have and the model has not learned. They never block."""

from dataclasses import dataclass

import numpy as np

from audit.checks.protocol import Context
from audit.checks.wording import points
from audit.effects.comparison import EffectComparison
from audit.stats.estimate import z_value
from audit.text.cue_table import CueTable, both_classes
from audit.text.rows import Rows


@dataclass(frozen=True)
class BlindSpot:
    attribute: str
    class_name: str
    label_effect: float
    model_effect: float

    @property
    def sentence(self) -> str:
        return (
            f'"{self.attribute}" moves the chance of `{self.class_name}` by '
            f"{points(self.label_effect, True)} points in the labels, and by "
            f"{points(self.model_effect, True)} in the model."
        )

    def __str__(self) -> str:
        return self.sentence


def find_blind_spots(
    sample: Rows, effects: list[EffectComparison], context: Context
) -> list[BlindSpot]:
    named = [
        BlindSpot(each.attribute, each.class_name, each.label.estimate, each.model.estimate)
        for each in effects
        if each.is_blind_spot and not each.is_topic
    ]
    rows = sample.labelled
    if rows.codes[0] < 0 or not (table := CueTable.of(rows)).words:
        return named
    words = table.flags[:, : len(table.words)]
    labels, model = (
        both_classes(rows.outcomes[:, each])
        for each in (context.label_columns, context.audited_columns)
    )
    (count, of_labels), of_model = rows.lift(words, labels), rows.lift(words, model)[1]
    missed = of_labels - of_model.clip(0)
    z = missed * np.sqrt(count[:, None] / np.maximum((labels - model).var(axis=0), 0.15))
    shown = (z > z_value(context.options.alpha / z.size)) & (
        missed > np.maximum(of_labels / 2, 0.15)
    )
    ranked = sorted(zip(*np.nonzero(shown), strict=True), key=lambda cell: -z[cell])
    cells = [ranked[n] for n in table.distinct([word for word, _ in ranked], 5)]
    return named + [
        BlindSpot(
            table.cues[w].label,
            context.classes.names[c],
            float(of_labels[w, c]),
            float(of_model[w, c]),
        )
        for w, c in cells
    ]
