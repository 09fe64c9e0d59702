"""The rewrites that a generation asks for."""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import pandas as pd

from audit.checks.protocol import Request
from audit.core.errors import require_known
from audit.data.classes import Classes, class_key, get_single_labels
from audit.data.columns import column
from audit.data.corpus import build_corpus
from audit.data.dataset import MISSING_LABEL
from audit.data.stray_labels import check_stray_labels
from audit.edits.patterns import term_pattern
from audit.synthetic.linking import IdOptions, original_ids

_MOST_USES = 10


class Job(NamedTuple):
    source_id: Any
    text: str
    label: Any
    instruction: str = ""
    """Follows the prompt."""


def _key(job: Job, copy: int) -> str:
    """Progress files store this, so it must not change."""
    content = repr((class_key(job.source_id), job.text, class_key(job.label), copy))
    return hashlib.sha256((content + job.instruction).encode()).hexdigest()


def plan_jobs(
    original: pd.DataFrame,
    options: IdOptions,
    per_row: int,
    only: Sequence[Any],
    requests: Sequence[Request] = (),
) -> tuple[dict[str, Job], dict[str, int]]:
    """The jobs by key, and how many original rows were passed over, by reason."""
    labels = get_single_labels(column(original, options.label), options.missing_labels)
    ids = original_ids(original, options.id_column)
    classes = Classes.of(labels, missing=options.missing_labels)
    check_stray_labels(classes.count_rows(labels), labels.name, options.missing_labels)
    codes = classes.encode(labels, "labels")
    require_known("class", map(class_key, only), [class_key(name) for name in classes.names])
    wanted = pd.Series(codes).isin([classes.find(name) for name in only or classes.names])
    unusable = {
        MISSING_LABEL: codes < 0,
        "missing id": ids.isna().to_numpy(),
        "class not asked for": ~wanted.to_numpy(),
    }
    corpus = build_corpus(original, options.text, unusable=unusable, tie_breaks=[codes])
    rows = corpus.positions
    sources = list(map(Job, ids.iloc[rows].tolist(), corpus.texts, labels.iloc[rows].tolist()))
    # The corpus's order is random, so a run that stops early is still a fair sample.
    jobs = {_key(job, copy): job for copy in range(per_row) for job in sources}
    # Requests take turns, so that a spending cap cuts each of them alike.
    for turn in zip_longest(*(_answering(request, sources) for request in requests)):
        jobs |= dict(filter(None, turn))
    return jobs, corpus.left_out


def _answering(request: Request, sources: Sequence[Job]) -> list[tuple[str, Job]]:
    """Its rows, the classes mixed, from no source more than a few times."""
    has_word = term_pattern(request.words).search if request.words else bool
    instruction, planned = request.instruction or "Vary the details.", []
    for name, rows in request.class_rows.items():
        own = [
            job for job in sources if class_key(job.label) == class_key(name) and has_word(job.text)
        ]
        for number in range(min(rows, _MOST_USES * len(own))):
            job = own[number % len(own)]._replace(instruction=instruction)
            planned.append((number / rows, _key(job, number // len(own)), job))
    return [(key, job) for _, key, job in sorted(planned, key=lambda entry: entry[:2])]
