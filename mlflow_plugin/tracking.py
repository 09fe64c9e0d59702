"""Writing a result to an MLflow run."""

import itertools
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import mlflow
from mlflow.entities import LifecycleStage, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.models.evaluation import EvaluationArtifact
from mlflow.utils.autologging_utils import disable_autologging
from mlflow.utils.mlflow_tags import MLFLOW_LOGGED_ARTIFACTS, MLFLOW_RUN_NAME, MLFLOW_RUN_NOTE

from audit.checks.over_time import BY_PERIOD
from audit.core.metric_names import PREFIX
from audit.core.privacy import mask
from audit.report.redaction import make_redactor
from audit.report.render import to_html, to_json, to_markdown, to_tables
from mlflow_plugin import headlines, permissions
from mlflow_plugin.connection import Cleanup

STEM = "causal_audit"
_GIVEN_NAME = "mlflow_causal_audit.run_name"
T = TypeVar("T")
_TAG_LENGTH = 4000
_BATCH_METRICS = 800


class FileArtifact(EvaluationArtifact):  # type: ignore[misc]
    """A logged file: parsed if it is JSON, and otherwise text."""

    def _load_content_from_file(self, local_artifact_path: str) -> Any:
        text = Path(local_artifact_path).read_bytes().decode()
        self._content: Any = json.loads(text) if self.uri.endswith(".json") else text
        return self._content

    def _save(self, output_artifact_path: str) -> None:
        content = json.dumps(self.content) if self.uri.endswith(".json") else self.content
        Path(output_artifact_path).write_bytes(content.encode())


class RunLog:
    """One audit's place in a run. Later audits in the same run get new file names and steps."""

    def __init__(
        self, run_id: str, *, dataset: Any = None, stem: str = STEM, examples: bool | None = None
    ) -> None:
        self._client, self.run_id = mlflow.MlflowClient(), run_id
        self._run = self._client.get_run(run_id)
        self.cleanup = Cleanup()
        self.failure_outcome, self.may_rename, self._is_main = "error", False, stem == STEM
        self._subject: str | None = None
        self._may_quote = examples is None or examples is True
        self._links: dict[str, str] = {}
        self._tags: dict[str, str] = {}
        if dataset is not None:
            self._links = {"dataset_name": dataset.name, "dataset_digest": dataset.digest}
        taken = {key.partition(".")[0] for key in self._run.data.tags if "." in key}
        stems = (stem if n == 1 else f"{stem}_{n}" for n in itertools.count(1))
        self._step, self.stem = next(pair for pair in enumerate(stems) if pair[1] not in taken)

    def link(self, model_id: str | None) -> None:
        """Log metrics to this model too, unless it belongs to another tracking store."""
        if not model_id:
            return
        try:
            model = self._client.get_logged_model(model_id)
        except MlflowException as error:
            if error.error_code not in permissions.UNAVAILABLE_CODES:
                raise
            return
        permissions.check_can_log_metrics(self._client, model)
        self._links["model_id"] = model.model_id

    def tag(self, **tags: str) -> None:
        self._tags |= tags
        self._write({}, self._named(**tags))

    def tag_json(self, **values: Any) -> None:
        """Tag the run with each value whose JSON fits in a tag. Truncated JSON would not parse."""
        tags = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
        self.tag(**{key: tag for key, tag in tags.items() if len(tag) <= _TAG_LENGTH})

    def _named(self, **tags: str) -> dict[str, str]:
        return {f"{self.stem}.{key}": value for key, value in tags.items()}

    def _write(
        self,
        metrics: Mapping[str, float],
        tags: Mapping[str, str],
        params: Mapping[str, str] = {},
        series: Iterable[tuple[str, float, int]] = (),
    ) -> None:
        now = int(time.time() * 1000)
        rest = [
            Metric(key, value, now, self._step, **self._links) for key, value in metrics.items()
        ]
        # A model's metrics are all fetched whenever it is loaded, so a series is not among them.
        rest += [Metric(key, value, now, step) for key, value, step in series]
        # The client would give metrics that name no model to the active one; its store does not.
        store = self._client._tracking_client.store
        while len(rest) > _BATCH_METRICS:
            store.log_batch(self.run_id, rest[-_BATCH_METRICS:], [], [])
            del rest[-_BATCH_METRICS:]
        named = [Param(*pair) for pair in self._named(**params).items()]
        store.log_batch(self.run_id, rest, named, [RunTag(*pair) for pair in tags.items()])

    def result(self, result: Any, with_metrics: bool = True) -> dict[str, EvaluationArtifact]:
        """Log files first, so that a pass is never on record without its report."""
        folder = "" if self._is_main else f"{self.stem}/"
        tables = {
            f"{folder}{self.stem}_{name}.json": own for name, own in to_tables(result).items()
        }
        files = {name: rows.to_json(orient="split", index=False) for name, rows in tables.items()}
        pages = {"report.html": to_html, "report.json": to_json, "summary.md": to_markdown}
        files |= {f"{folder}{self.stem}_{name}": page(result) for name, page in pages.items()}
        artifacts = self._upload(files)
        # This tag is what makes the UI and mlflow.load_table treat a JSON file as a table.
        run = self._client.get_run(self.run_id)
        listed = json.loads(run.data.tags.get(MLFLOW_LOGGED_ARTIFACTS, "[]"))
        listed += [{"path": name, "type": "table"} for name in tables]
        verdict = str(getattr(result, "verdict", "done"))
        about = getattr(getattr(result, "report", result), "about", None)
        self._subject = about.model or about.data if about else None
        reason = make_redactor(result)(result.reason)
        tags = self._headlines(run, verdict, reason, self.report_link)
        tags |= self._named(**result.digests)
        for number, name in enumerate(getattr(result, "topics", ()), 1):
            tags |= self._named(**{f"topic_{number}": name.partition(" (")[2].removesuffix(")")})
        if len(json.dumps(listed)) < _TAG_LENGTH:
            tags[MLFLOW_LOGGED_ARTIFACTS] = json.dumps(listed)
        metrics = {
            key: own for key, own in result.metrics.items() if with_metrics and BY_PERIOD not in key
        }
        self._write(metrics, tags, headlines.policy_params(result), self._series(result))
        self._tags["verdict"] = verdict
        return artifacts

    @property
    def report_link(self) -> str:
        return headlines.report_link(self._run, self.stem)

    def _upload(self, files: Mapping[str, str]) -> dict[str, EvaluationArtifact]:
        artifacts = {}
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content.encode())
                key = path.stem if path.suffix == ".json" else path.name.replace(".", "_")
                artifacts[key] = FileArtifact(f"{self._run.info.artifact_uri}/{name}")
                artifacts[key]._load(str(path))
            self._client.log_artifacts(self.run_id, folder)
        return artifacts

    def _series(self, result: Any) -> Iterator[tuple[str, float, int]]:
        """The view over time, with a step for each period."""
        timeline = getattr(result, "timeline", None)
        for name, values in timeline.steps.items() if timeline else ():
            key = f"{self.stem}/{name}"
            yield from ((key, float(own), n) for n, own in enumerate(values) if math.isfinite(own))

    def _headlines(self, run: Run, verdict: str, reason: str, link: str | None) -> dict[str, str]:
        own = {"verdict": verdict, "reason": reason[:_TAG_LENGTH], "model": self._subject or ""}
        tags = self._named(**own)
        if not self._is_main:
            return tags
        if self._step:
            # A run shows its latest metrics, so its plain tags tell of the latest audit too.
            first = {key: run.data.tags.get(f"{STEM}.{key}", "") for key in own}
            tags |= {f"{STEM}_1.{key}": value for key, value in first.items() if self._step == 1}
            tags |= {f"{STEM}.{key}": value for key, value in own.items()}
        outcome = " ".join(filter(None, [verdict, self._subject and f"({self._subject})"]))
        before = run.data.tags.get(MLFLOW_RUN_NOTE)
        tags[MLFLOW_RUN_NOTE] = headlines.described(before, outcome, reason, link, keep=True)
        name, given = run.info.run_name or "", run.data.tags.get(_GIVEN_NAME)
        if "outcome" not in self._tags and (
            self.may_rename or name == given or headlines.is_unnamed(run)
        ):
            tags[MLFLOW_RUN_NAME] = tags[_GIVEN_NAME] = (
                f"{verdict}: {self._subject or 'causal audit'}"[:200]
            )
        return tags

    def outcome(self, outcome: str, reason: str) -> None:
        write = partial(log_outcome, self.run_id, self.stem, outcome, reason)
        self.cleanup.insist("log the outcome", write)

    def failure(self, error: BaseException) -> None:
        """An audit that did not finish has not passed."""
        reason = type(error).__name__
        # A message can quote the data.
        if self._may_quote and str(error):
            reason = f"{reason}: {mask(str(error))}"[:_TAG_LENGTH]
        if "verdict" not in self._tags:
            metrics = dict.fromkeys([f"{PREFIX}passed", f"{PREFIX}0_passed"], 0.0)
            tags = self._headlines(self._run, "error", reason, None)
            self.cleanup.insist("log the failure", lambda: self._write(metrics, tags))
        if "outcome" in self._tags:
            self.outcome(self.failure_outcome, reason)


def find_run(client: mlflow.MlflowClient, run_id: str) -> Run | None:
    """Return the run, or None if it was permanently deleted or the user may not read it."""
    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code not in permissions.UNAVAILABLE_CODES:
            raise
        return None


def log_outcome(run_id: str, stem: str, outcome: str, reason: str) -> None:
    """Say what became of a promotion. A run that is named for its outcome is renamed."""
    client = mlflow.MlflowClient()
    run = find_run(client, run_id)
    if run is None or run.info.lifecycle_stage == LifecycleStage.DELETED:
        return
    tags = {f"{stem}.outcome": outcome, f"{stem}.outcome_reason": reason[:_TAG_LENGTH]}
    name, old = run.info.run_name or "", run.data.tags.get(f"{stem}.outcome", "pending")
    link, before = headlines.report_link(run, stem), run.data.tags.get(MLFLOW_RUN_NOTE)
    has_report = run.data.tags.get(f"{stem}.verdict", "error") != "error"
    tags[MLFLOW_RUN_NOTE] = headlines.described(
        before, outcome, reason, link if has_report else None, keep=stem != STEM
    )
    if name.startswith(f"{old}: "):
        tags[MLFLOW_RUN_NAME] = outcome + name.removeprefix(old)
    client.log_batch(run_id, tags=[RunTag(*pair) for pair in tags.items()], synchronous=True)


@contextmanager
def recording(
    run_name: str | None = None,
    *,
    run_id: str | None = None,
    dataset: Any = None,
    examples: bool | None = None,
) -> Iterator[RunLog]:
    """A log in the given run, the active one or a new one, which also records any failure.

    Autologging is off meanwhile, since it would copy users' texts.
    """
    active = mlflow.active_run()
    is_new = run_id is None and active is None
    identity: str = run_id or (active or permissions.start_run(run_name)).info.run_id
    log = None

    def end(status: str) -> None:
        cleanup = log.cleanup if log else Cleanup()
        if is_new and not cleanup.once(lambda: mlflow.end_run(status)):
            client = mlflow.MlflowClient()
            cleanup.insist("end the run", lambda: client.set_terminated(identity, status))

    try:
        log = RunLog(identity, dataset=dataset, examples=examples)
        log.may_rename = is_new
        with disable_autologging():
            yield log
    except BaseException as error:
        end("FAILED")
        if log:
            log.failure(error)
        raise
    end("FINISHED")


def in_a_run(
    name: str, compute: Callable[[], T], model_id: str | None = None, examples: bool | None = None
) -> tuple[T, str]:
    """Compute a result and log it. Returns it with the run's id."""
    with recording(name, examples=examples) as log:
        log.link(model_id)
        result = compute()
        log.result(result)
    return result, log.run_id


def log_result(result: Any) -> str:
    """Log an audit, comparison, effect or validation to the active or a new run; gives its id.

    >>> result = audit.isolated_effect(test, text="text", treatment=["furious"], outcome="label")
    >>> run_id = mlflow_plugin.log_result(result)
    """
    return in_a_run("causal audit", lambda: result)[1]
