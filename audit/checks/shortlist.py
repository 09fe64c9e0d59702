"""Cues that move what is audited, found from that alone, and then measured on every row."""

from dataclasses import dataclass

import numpy as np

from audit.core.arrays import Array
from audit.data.sources import Totals
from audit.stats.estimate import Estimate
from audit.text.cue_table import CueTable, both_classes
from audit.text.cues import Cue, presence
from audit.text.label_model import LabelModel
from audit.text.rows import Rows

SHORTLIST = 150
"""Every cue that is tested widens the others' intervals."""


@dataclass(frozen=True)
class Shortlist:
    """Pairs of a cue and the class that it pulls toward."""

    cues: list[Cue]
    in_table: Array
    classes: Array
    effects: Array
    """With the other words held fixed."""
    stand_in: LabelModel | None
    """Without labels, the reference's say what they would be."""

    @classmethod
    def fit(cls, sample: Rows, least: float, stand_in: LabelModel | None) -> "Shortlist":
        table = CueTable.of(sample)
        effects = table.effects_on(sample)
        # A regression splits a signature's effect among its words, so they are judged jointly.
        joint = np.maximum(effects, table.twins @ effects[: len(table.words)])
        cue, toward = np.nonzero(joint >= least)
        best = np.argsort(-joint[cue, toward] * np.sqrt(table.texts[cue]), kind="stable")[
            :SHORTLIST
        ]
        cue, toward = cue[best], toward[best]
        return cls([table.cues[n] for n in cue], cue, toward, effects[cue, toward], stand_in)

    def sums(self, rows: Rows) -> Totals:
        """For each quantity: its sums by cluster in each cue's texts, and in all texts."""
        if table := CueTable.if_searched(rows):
            flags = table.flags[:, self.in_table]
        else:
            distinct = list(dict.fromkeys(self.cues))
            flags = presence(rows.texts, distinct)[:, [distinct.index(cue) for cue in self.cues]]
        audited, (text, cue) = rows.audited, flags.nonzero()
        cells, size = rows.clusters.codes[text] * len(self.cues) + cue, rows.clusters.count
        quantities = {
            "texts": np.ones_like(audited),
            "audited": audited,
            "labels": rows.labels,
            "right": audited * rows.labels,
            "spread": audited * (1 - audited),
            "noise": (audited - rows.labels) ** 2,
        }

        def summed(name: str, inside: Array | bool, outside: Array | bool) -> Totals:
            values = quantities[name]
            weighted = values[text, self.classes[cue]] * rows.weights[text]

            def within(kept: Array | bool) -> Array:
                own = weighted * np.broadcast_to(kept, len(rows))[text]
                return np.bincount(cells, own, size * len(self.cues)).reshape(size, -1)

            whole, own = rows.sum(values * np.reshape(outside, (-1, 1))), within(inside)
            rest = whole[:, self.classes] - (own if inside is outside else within(outside))
            return {"inside": own, "outside": rest, "all": whole.sum(axis=0)}

        sums = {"model": {name: summed(name, True, True) for name in ("texts", "audited")}}
        if self.stand_in:
            quantities["labels"] = both_classes(self.stand_in.score(rows), total=0)
            sums["model"]["labels"] = summed("labels", True, True)
        elif rows.has_labels:
            # Rows are chosen by their texts and predictions, so within a cue they show its gap
            # fairly. The other texts are stood for by the random labels alone.
            masks = (True, True) if rows.at_random.all() else (rows.codes >= 0, rows.at_random)
            sums["labelled"] = {name: summed(name, *masks) for name in quantities}
        return sums


def count(sums: Totals) -> tuple[Array, float]:
    """How many texts have each cue, and how many there are."""
    return sums["texts"]["inside"].sum(axis=0), float(sums["texts"]["all"][0])


def means(sums: Totals, name: str, per: str = "texts") -> tuple[Estimate, Estimate]:
    """A quantity's mean in each cue's texts, and in the others."""
    inside, outside = (
        Estimate.ratio(sums[name][where], sums[per][where]) for where in ("inside", "outside")
    )
    return inside, outside


def lift(sums: Totals, name: str, per: str = "texts") -> Estimate:
    inside, outside = means(sums, name, per)
    return inside - outside
