"""Choosing the synthetic rows to drop, so that as many as possible stay."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from audit.checks.protocol import RealRows
from audit.checks.ties import Ties
from audit.core.arrays import Array
from audit.models.refusals import is_refusal
from audit.stats.estimate import z_value
from audit.synthetic.samples import balancing
from audit.text.cue_table import CueTable
from audit.text.overlap import find_repeats
from audit.text.rows import Rows

_DOUBT, _MARGIN = 0.01, 0.8
"""Dropping a few rows costs little, so it takes far less proof than a verdict does."""
_ROUNDS = 10


def find_spoiled_rows(texts: Sequence[str]) -> Iterator[tuple[str, Array]]:
    """Yield each reason that needs no label and no real row, with a mask of its rows."""
    yield "refusal", np.array([is_refusal(text) for text in texts], dtype=bool)
    yield "repeat of another row", find_repeats(texts)


def untie(
    made: Rows, real: Rows, is_unseen: Array, reasons: Array, alpha: float, least_effect: float
) -> None:
    """Give a reason to each row that must go for no cue to be tied to a class beyond `real`.

    Dropping rows moves the other cues too, so this takes a few rounds.
    """
    table, baseline = CueTable.of(made), RealRows(real, {}, {}, False)
    moves = table.effects_on(made) > _MARGIN * least_effect
    tie_z = z_value(alpha / moves.size)
    guilty = np.zeros_like(moves)
    for _ in range(_ROUNDS):
        kept = made.weighted((reasons == "").astype(float))
        kept = kept.weighted(balancing(kept, real))
        ties = Ties.of_cues(kept, baseline)
        found = ties.shortcuts(z_value(_DOUBT), tie_z, is_unseen, _MARGIN) & moves
        if not found.any():
            return
        guilty |= found
        # Of cues that come together, a word makes the clearest reason.
        pairs = sorted(
            np.argwhere(guilty), key=lambda pair: not table.cues[pair[0]].name[0].isalnum()
        )
        cues, classes = np.transpose(pairs)
        is_open = (reasons == "") & (made.positions >= 0)
        members = (
            table.flags[:, cues]
            .multiply((made.codes[:, None] == classes) & is_open[:, None])
            .tocsc()
        )
        members.eliminate_zeros()
        have, want = (
            ties.made[cues, classes].clip(1e-9),
            ties.warranted[cues, classes].clip(0, 1 - 1e-9),
        )
        stays = (want / (1 - want) * (1 - have) / have).clip(0, 1)
        for pair, rows in _cover(
            members, np.ceil((1 - stays) * members.getnnz(axis=0)).astype(int)
        ):
            cue, name = table.cues[cues[pair]], made.classes.names[classes[pair]]
            reasons[rows] = f"ties {cue.description} to `{name}`"


def _cover(members: sparse.csc_matrix, needs: Array) -> Iterator[tuple[int, Array]]:
    """For each column, rows until its need is met. Rows that meet several needs go first."""
    by_row, is_taken = members.tocsr(), np.zeros(members.shape[0], dtype=bool)
    for column in np.argsort(-needs / members.getnnz(axis=0).clip(1), kind="stable"):
        rows = members.indices[members.indptr[column] : members.indptr[column + 1]]
        rows = rows[~is_taken[rows]]
        rows = rows[
            np.argsort(-(by_row[rows] @ (needs > 0)), kind="stable")[: max(needs[column], 0)]
        ]
        is_taken[rows], needs = True, needs - by_row[rows].getnnz(axis=0)
        yield column, rows
