"""Taking a cue out of real texts and asking the model again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from audit.checks.protocol import Context
from audit.core.arrays import Array
from audit.core.privacy import mask
from audit.core.verdict import Example
from audit.data.columns import column
from audit.stats.estimate import Summary
from audit.text.cue_table import LEAST_TEXTS, CueTable
from audit.text.rows import Rows

_EXAMPLE_LENGTH = 280


@dataclass(frozen=True)
class Deletion:
    effects: Summary
    """How far the cue raises the model's chance of the class: as served, and once calibrated."""
    examples: list[Example]


def delete_cues(
    pairs: Sequence[tuple[int, int]], texts: int, budget: int, sample: Rows, context: Context
) -> dict[tuple[int, int], Deletion]:
    """From up to `texts` each, for as many (cue, class) pairs as the budget allows, in one call."""
    table, budget = CueTable.of(sample), min(budget, context.calls_left)
    cues = [
        cue for cue in dict.fromkeys(cue for cue, _ in pairs) if table.cues[cue].kind != "length"
    ]
    size = min(texts, max(budget // max(len(cues), 1), LEAST_TEXTS))
    chosen = {
        cue: np.intersect1d(table.texts_with(cue), sample.distinct)[:size]
        for cue in cues[: budget // LEAST_TEXTS]
    }
    if not (chosen := {cue: rows for cue, rows in chosen.items() if len(rows)}):
        return {}
    changes = [_without(cue, rows, sample) for cue, rows in chosen.items()]
    columns = {
        name: [
            value
            for own, rows in zip(changes, chosen.values(), strict=True)
            for value in own.get(name, column(sample.texts.frame, name).iloc[rows])
        ]
        for name in set().union(*changes)
    }
    owner = np.repeat(list(chosen), list(map(len, chosen.values())))
    after = context.live_model.ask(sample, np.concatenate(list(chosen.values())), columns)
    before, found = sample.predictions[0], {}
    for cue, toward in (pair for pair in pairs if pair[0] in chosen):
        own, without = chosen[cue], after.raw[owner == cue, toward]
        calibrated = before.scores[own, toward] - after.scores[owner == cue, toward]
        moved = np.column_stack([before.raw[own, toward] - without, calibrated])
        examples, erase = [], table.cues[cue].eraser
        if context.options.examples and erase and not table.cues[cue].is_private:
            written = sample.texts.of_column(table.cues[cue].column).written
            # Short texts that move a lot show the point best.
            lengths = np.array([max(len(written[row]), _EXAMPLE_LENGTH) for row in own])
            examples = [
                example(
                    text,
                    erase(text),
                    before.raw[own[n], toward],
                    without[n],
                    context.classes.names[toward],
                )
                for n in np.argsort(-moved[:, 0] / lengths, kind="stable")[:2]
                for text in [mask(written[own[n]])]
            ]
        found[cue, toward] = Deletion(
            Summary(moved.mean(0), moved.var(0) / len(own), len(own)), examples
        )
    return found


def _without(number: int, rows: Array, sample: Rows) -> dict[str, list[Any]]:
    """By column, what these rows hold once the cue is gone. A value gives way to other rows'."""
    table, texts = CueTable.of(sample), sample.texts
    cue = table.cues[number]
    if erase := cue.eraser:
        return {
            name: [erase(texts.of_column(name).written[row]) for row in rows]
            for name in ([cue.column] if cue.column else texts.columns)
        }
    others = np.setdiff1d(np.arange(len(sample)), table.texts_with(number))
    return {
        str(cue.column): column(texts.frame, cue.column).iloc[np.resize(others, len(rows))].tolist()
    }


def example(
    before: str, after: str, chance: float, chance_after: float, class_name: str
) -> Example:
    """The text before and after the edit, cut to the neighbourhood of their first difference."""
    # Masking comes first: an address that is cut or edited no longer looks like one.
    before, after = mask(before), mask(after)
    shared = next((n for n, letter in enumerate(before) if after[n : n + 1] != letter), len(before))
    start = max(
        0,
        min(shared - _EXAMPLE_LENGTH // 2, len(before) - _EXAMPLE_LENGTH),
    )

    def cut(text: str) -> str:
        stop = start + _EXAMPLE_LENGTH
        return f"{'…' if start else ''}{text[start:stop]}{'…' if text[stop:] else ''}"

    return Example(cut(before), cut(after), float(chance), float(chance_after), class_name)
