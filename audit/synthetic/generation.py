"""Generating class-conditioned rewrites of the original rows."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from audit.core.errors import InputError, listing
from audit.core.options import takes
from audit.core.section import Displayable
from audit.data.files import as_frame, reading_notes
from audit.data.writing import Formulas
from audit.models.chat import Chat, limit_advice
from audit.models.replies import Reply
from audit.synthetic.budget import Budget, BudgetOptions
from audit.synthetic.jobs import Job, plan_jobs
from audit.synthetic.linking import IdOptions
from audit.synthetic.output import Output
from audit.synthetic.progress import Progress, Stored
from audit.synthetic.prompts import DEFAULT_PROMPT, Prompts, estimate_tokens
from audit.synthetic.requests import requests_in

log = logging.getLogger("audit")


ABOUT_FORMULAS = (
    "For a CSV or TSV text that a spreadsheet would run: refuse the format, keep the text as it is,"
    " or guard it with an apostrophe."
)


class GenerationOptions(BudgetOptions, IdOptions):
    per_row: int = Field(default=1, ge=0, le=1000, description="Rewrites of each text.")
    report: Any = Field(
        default=None,
        exclude=True,
        description="A report on an earlier set, or its JSON file; or a list. Rows "
        "are added for what it lacks.",
    )
    classes: list[Any] = Field(default=[], description="Those to rewrite; by default all.")
    prompt: str = Field(
        default=DEFAULT_PROMPT, description="A template with {text}, {label} and {context}."
    )
    context_files: list[Path] = Field(default=[], description="Passages to retrieve, one a line.")
    context_tokens: int = Field(default=300, ge=1, description="How much goes into {context}.")
    formulas: Formulas = Field(default="refuse", description=ABOUT_FORMULAS)
    dry_run: bool = Field(default=False, description="Estimate tokens and cost, and send nothing.")


@dataclass(frozen=True)
class Generation(Displayable):
    """Counts include earlier runs. In a dry run, tokens and cost are estimates for what remains."""

    out: str
    wanted: int
    outcomes: dict[str, int]
    """Finished rows that came out ok, refused or cut off."""
    remaining: int
    stopped_by: str | None
    input_tokens: int
    output_tokens: int
    cost: float | None
    unreported: int
    """Requests whose usage is unknown. Tokens and cost include their worst case."""
    left_out: dict[str, int]
    notes: list[str]
    dry_run: bool

    @property
    def reason(self) -> str:
        tokens = f"{self.input_tokens:,} input and {self.output_tokens:,} output tokens"
        tokens += "" if self.cost is None else f", costing {self.cost:.2f}"
        rows = f"of {self.wanted:,} rows"
        if self.dry_run:
            return f"{self.remaining:,} {rows} remain, and would take about {tokens}."
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in self.outcomes.items())
        done = self.wanted - self.remaining
        reason = f"{done:,} {rows} are in {self.out} ({outcomes or 'none'}), for {tokens}."
        if self.unreported:
            reason += (
                f" That counts the worst case of {self.unreported:,} requests of unknown usage."
            )
        if self.stopped_by:
            reason += f" {self.stopped_by} Run it again to resume."
        elif "cut off" in self.outcomes:
            reason += " A higher max_output_tokens asks again for those that were cut off."
        return reason


class _Run:
    def __init__(
        self, jobs: dict[str, Job], prompts: Prompts, options: GenerationOptions, progress: Progress
    ) -> None:
        self.jobs, self.prompts, self.options, self.progress = jobs, prompts, options, progress
        self.replies, self.budget = progress.replies(), Budget(options, progress)
        self._failure: str | None = None
        self._reported = time.monotonic()

    @property
    def rows(self) -> list[Stored]:
        return [reply for reply in self.replies.values() if reply.is_row]

    def _changes(self, reply: Stored) -> list[str]:
        same = {
            "model": reply.model == self.options.model,
            "prompt or context": reply.prompt_version == self.prompts.version,
            "temperature": reply.temperature in (None, str(self.options.temperature)),
        }
        return [name for name, is_same in same.items() if not is_same]

    def require_same_settings(self, path: Path) -> None:
        if self.replies.keys() - self.jobs.keys():
            raise InputError(
                f"{str(path)!r} holds rows that these sources and settings would not make. Writing "
                "would lose them: restore the settings, or choose another output."
            )
        if (rows := self.rows) and all(map(self._changes, rows)):
            raise InputError(
                f"{str(path)!r} holds {len(rows):,} rows from {listing([rows[-1].model])}, made "
                f"with another {' and '.join(self._changes(rows[-1]))}. Choose another output for "
                "new rows, or restore the settings to resume."
            )

    def _is_due(self, key: str) -> bool:
        if (reply := self.replies.get(key)) is None:
            return True
        raised = self.options.max_output_tokens > reply.max_output_tokens
        changed = not reply.is_row and bool(self._changes(reply))
        return reply.outcome == "cut off" and (raised or changed)

    def due(self) -> Iterator[tuple[str, str]]:
        """Keys and prompts. Rows that failed before come last, so they cannot block the rest."""
        for key in sorted(filter(self._is_due, self.jobs), key=self.budget.requests.__getitem__):
            job = self.jobs[key]
            prompt = self.prompts(job.text, str(job.label), [int(key[:8], 16)])
            yield key, f"{prompt}\n\n{job.instruction}" if job.instruction else prompt

    def keep(self, key: str, reply: Reply) -> None:
        if reply.outcome == "failed":
            self._failure = self._failure or f"Some requests failed. {reply.text}"
            return
        options = self.options
        settings = options.model, self.prompts.version, str(options.temperature)
        stored = Stored(key, *settings, options.max_output_tokens, reply.outcome, reply.text)
        self.progress.add(stored)
        self.replies[key] = stored
        if time.monotonic() - self._reported > 2:
            self._reported = time.monotonic()
            log.info("Generated %s of %s rows", f"{len(self.replies):,}", f"{len(self.jobs):,}")

    def _stopped_by(self) -> str | None:
        empty = [reply.max_output_tokens for reply in self.replies.values() if not reply.is_row]
        cap = "The next request could pass the spending cap." if self.budget.exhausted else None
        cut_off = limit_advice(len(empty), max(empty)) if empty else None
        return " ".join(cause for cause in (cap, self._failure, cut_off) if cause) or None

    def result(self, out: str | Path, left_out: dict[str, int], notes: list[str]) -> Generation:
        inputs, outputs = self.budget.input_tokens, self.budget.output_tokens
        if dry_run := self.options.dry_run:
            inputs, outputs, limit = 0, 0, self.options.max_output_tokens
            for key, prompt in self.due():
                inputs += estimate_tokens(prompt) + 8
                outputs += min(estimate_tokens(self.jobs[key].text) * 5 // 4, limit)
        finished = [row for row in self.rows if not self._is_due(row.key)]
        return Generation(
            out=str(out),
            wanted=len(self.jobs),
            outcomes=dict(Counter(row.outcome for row in finished)),
            remaining=len(self.jobs) - len(finished),
            stopped_by=self._stopped_by(),
            input_tokens=inputs,
            output_tokens=outputs,
            cost=self.options.cost(inputs, outputs),
            unreported=self.budget.unreported,
            left_out=left_out,
            notes=notes,
            dry_run=dry_run,
        )


@takes(GenerationOptions)
def generate_synthetic(original: Any, out: str | Path, options: GenerationOptions) -> Generation:
    """Send each original text to a chat model for rewriting, and write the rows to `out`.

    Replies are stored in `out` + ".progress" as they arrive, so the same call resumes.

    Parameters
    ----------
    original
        The real rows: a DataFrame, or a file's path.
    out
        A .jsonl, .parquet, .csv, .tsv or .xlsx file. It is not replaced once you have edited it.

    Examples
    --------
    >>> real = audit.simulate(100, seed=0).data
    >>> plan = audit.generate_synthetic(
    ...     real, "new.jsonl", text="text", label="label", per_row=2,
    ...     model="my-model", base_url="http://127.0.0.1:8000/v1", dry_run=True,
    ... )
    >>> plan.remaining
    200
    """
    original = as_frame(original, options.text, options.encoding)
    if options.max_cost and options.cost(0, 0) is None:
        raise InputError("max_cost needs input_price and output_price, for a million tokens each.")
    prompts = Prompts(options.prompt, options.context_files, options.context_tokens)
    reports = options.report if isinstance(options.report, list) else [options.report]
    requests = requests_in([own for own in reports if own is not None])
    jobs, left_out = plan_jobs(original, options, options.per_row, options.classes, requests)
    if not options.per_row and not jobs:
        raise InputError("There is nothing to ask for: per_row is 0, and no report lacks any rows.")
    output = Output(Path(out), options.text, options.label, options.formulas, jobs)
    resumes = output.progress_path.exists()
    if not resumes:
        output.check_sources()
        if output.path.exists():
            raise InputError(
                f"{str(out)!r} exists, and is not from an earlier run. Choose another name."
            )
    chat = None if options.dry_run else Chat(options)
    path = output.progress_path if chat or resumes else None
    with closing(Progress(path, options.max_output_tokens)) as progress:
        run = _Run(jobs, prompts, options, progress)
        run.require_same_settings(output.progress_path)
        output.check(progress)
        if chat:
            try:
                chat.ask_all(run.due(), run.keep, run.budget)
            finally:
                output.write(progress)
        return run.result(out, left_out, reading_notes(original))
