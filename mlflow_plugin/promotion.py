"""Moving a registry alias only when the audit passes, and moving it back."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import mlflow
from mlflow.entities.model_registry import ModelVersion
from pydantic import Field

import audit
from audit.checks.performance import described
from audit.checks.trials import MUST_NOT
from audit.core.errors import InputError
from audit.core.options import takes
from audit.core.storage import plain
from audit.report.redaction import make_redactor
from audit.workflows.compare import LabelledOptions
from mlflow_plugin import headlines, interrupts, models, permissions, records
from mlflow_plugin.connection import Cleanup, bounded_waits, suspend_http_limits
from mlflow_plugin.isolation import stop_workers_on_exit
from mlflow_plugin.registry import AliasUnknown, Move, RegistryChanged, commit, holder_of, resolve
from mlflow_plugin.tracking import STEM, RunLog, log_outcome, recording


@dataclass(frozen=True)
class Promotion:
    name: str
    version: str
    alias: str
    previous_version: str | None
    approved: bool
    """Whether the version passed, or an override let it through."""
    moved: bool
    """False too in a dry run, and when the version already held the alias."""
    outcome: str
    """"promoted", "overridden", "blocked" or "unchanged"; in a dry run, after "dry run: "."""
    action: str
    """What was done to the alias, and why, in a sentence."""
    run_id: str
    report: audit.ModelReport
    comparison: audit.Comparison | None


@dataclass(frozen=True)
class _Request:
    uri: str
    name: str
    version: str
    alias: str
    previous: str | None
    dry_run: bool
    override: str | None
    writes_registry: bool

    @property
    def candidate(self) -> str:
        return f"version {self.version}"

    @property
    def holder(self) -> str:
        return f"version {self.previous}"


class PromotionOptions(LabelledOptions):
    alias: str = Field(description="What the version gets if it passes.")
    dry_run: bool = Field(default=False, description="Leave the registry as it is.")
    override: str | None = Field(
        default=None, description="A reason to promote whatever the verdict."
    )
    compare_with_holder: bool = Field(default=True, description="Audit the alias's holder too.")


@takes(PromotionOptions)
@stop_workers_on_exit()
def promote(model_uri: str, data: Any, settings: PromotionOptions) -> Promotion:
    """Audit a registered version, and give it `alias` only if it passes.

    It passes when it is aligned and not clearly worse than the alias's holder on the same rows.
    Any error but `AliasUnknown` means that the alias did not move.

    Parameters
    ----------
    model_uri
        models:/NAME/VERSION or models:/NAME@ALIAS.
    data
        Held-out rows: a pandas or Spark DataFrame, or a file's path.

    Examples
    --------
    >>> uri = "models:/tickets/1"
    >>> mlflow_plugin.promote(uri, test, alias="champion", text="text", label="label").outcome
    'promoted'
    """
    alias, text, label = settings.alias, settings.text, settings.label
    override = None if settings.override is None else settings.override.strip()
    if override is not None and not 10 <= len(override) <= 1000:
        raise InputError("An override needs a written reason of 10 to 1,000 characters.")
    if not re.fullmatch(r"(?!(latest|v\d+)$)[\w-]{1,200}", alias, re.ASCII | re.IGNORECASE):
        raise InputError(f"MLflow does not allow {alias!r} as an alias.")
    with bounded_waits():
        client = mlflow.MlflowClient()
        with permissions.name_missing_permission("READ", repr(model_uri), "resolve the version"):
            model_version = resolve(client, model_uri)
            name, version = model_version.name, str(model_version.version)
            previous = holder_of(client, name, alias)
        # A later audit of the holder must not rewrite the account of its promotion.
        is_recorded = previous == version and records.read_record(client, model_version, alias)
        writes_registry = not (settings.dry_run or is_recorded)
        if writes_registry:
            permissions.check_can_manage_model(client, name, version)
            permissions.check_can_edit_model(client, name)
    request = _Request(
        model_uri, name, version, alias, previous, settings.dry_run, override, writes_registry
    )
    model = models.load(f"models:/{name}/{version}")
    contenders = {request.candidate: models.adapted(model, text, label, confirm_serving=True)}
    if settings.compare_with_holder and previous and previous != version:
        holder = models.load(f"models:/{name}/{previous}")
        contenders[request.holder] = models.adapted(holder, text, label)
    subject, options = f"{name} {request.candidate}", settings.keywords(LabelledOptions)
    with (
        interrupts.guarded(),
        bounded_waits(),
        recording(f"pending: {subject}", examples=settings.examples) as log,
    ):
        log.tag(model_version=f"{name}/{version}", alias=alias, outcome="pending")
        log.link(models.model_id_of(model))
        options["model_name"] = subject if len(contenders) == 1 else name
        with suspend_http_limits():
            if len(contenders) == 1:
                comparison = None
                report = audit.audit_model(data, model=contenders[request.candidate], **options)
            else:
                comparison = audit.compare_models(
                    data, models=contenders, champion=request.holder, **options
                )
                report = comparison.reports[request.candidate]
        if comparison:
            roles = {request.candidate: "candidate", request.holder: "holder"}
            RunLog(log.run_id, stem=f"{STEM}_comparison").result(replace(comparison, roles=roles))
        log.result(report)
        done = _decide(request, log.run_id, report, comparison)
        try:
            _carry_out(client, request, model_version, done, log)
        except AliasUnknown:
            log.failure_outcome = "unknown"
            raise
    return done


def _objection(
    request: _Request, report: audit.ModelReport, comparison: audit.Comparison | None
) -> str | None:
    """Why the candidate should not have the alias."""
    if report.verdict != audit.Verdict.ALIGNED:
        return str(report.verdict)
    if not comparison:
        return None
    # A misaligned holder sets no bar, unless its faults are tolerated.
    is_faulty = comparison.reports[request.holder].verdict == audit.Verdict.MISALIGNED
    if is_faulty and not any(own.status == "known" for own in comparison.changes):
        return None
    difference = comparison.difference(request.candidate, request.holder)
    allowed = report.settings["policy"]["max_accuracy_drop"]
    figure, drop = comparison.compared_on, -difference.gain.estimate
    allowed += max(
        _unearned(comparison.reports[request.holder], figure) - _unearned(report, figure), 0
    )
    if difference.on_gain != "worse" or drop <= allowed:
        return None
    worse = "less accurate" if figure == "accuracy" else f"lower in {described(figure)}"
    return (
        f"aligned, but {100 * drop:.1f} points {worse} than {request.holder} on the same rows (the "
        f"policy allows {100 * allowed:.2g})"
    )


def _unearned(report: audit.ModelReport, figure: str) -> float:
    """What a model gets from something that must not matter. No rival is held to that."""
    stakes = [own.at_stake for own in report.reliance if own.status == MUST_NOT and not own.label]
    return max(stakes, default=0) * max(report.performance[figure] - 1 / len(report.classes), 0)


def _decide(
    request: _Request, run_id: str, report: audit.ModelReport, comparison: audit.Comparison | None
) -> Promotion:
    objection = _objection(request, report, comparison)
    candidate, target = request.candidate, f"{request.name}@{request.alias}"
    if objection and not request.override:
        state = f"stays with {request.holder}" if request.previous else "stays unset"
        outcome, action = "blocked", f"Blocked: {candidate} is {objection}, so {target} {state}."
    elif request.previous == request.version:
        outcome, action = "unchanged", f"Unchanged: {candidate} already holds {target}."
    else:
        outcome = "overridden" if objection else "promoted"
        action = f"{'Would promote' if request.dry_run else 'Promoted'} {candidate} to {target}"
        action += f" in place of {request.holder}" if request.previous else ""
        action += f" by override, although it is {objection}." if objection else "."
    if comparison and comparison.changes:
        counts = Counter(own.status for own in comparison.changes)
        action += (
            f" Findings beside {request.holder}: "
            f"{', '.join(f'{n} {name}' for name, n in counts.items())}."
        )
    return Promotion(
        name=request.name,
        version=request.version,
        alias=request.alias,
        previous_version=request.previous,
        approved=outcome != "blocked",
        moved=outcome in ("promoted", "overridden") and not request.dry_run,
        outcome=f"dry run: {outcome}" if request.dry_run else outcome,
        action=action,
        run_id=run_id,
        report=report,
        comparison=comparison,
    )


def _carry_out(
    client: mlflow.MlflowClient,
    request: _Request,
    model_version: ModelVersion,
    done: Promotion,
    log: RunLog,
) -> None:
    name, version, alias = done.name, done.version, done.alias

    def confirm() -> None:
        now = holder_of(client, name, alias), str(resolve(client, request.uri).version)
        if now != (request.previous, version):
            raise RegistryChanged(
                f"{request.uri} or {name}@{alias} moved during the audit, so nothing was changed."
                " Run it again."
            )

    reason = f"{done.action} {make_redactor(done.report)(done.report.reason)}"
    details = records.summarize_report(plain(done.report))
    log.tag_json(**details)
    override_reason = request.override if done.outcome.endswith("overridden") else None
    if override_reason:
        log.tag(override_reason=override_reason)
        reason = f"{done.action} Reason given: {override_reason}"
    if not request.writes_registry:
        confirm()
        interrupts.ignore()
    else:
        record = {
            "model_version": f"{name}/{version}",
            "version_creation_timestamp": model_version.creation_timestamp,
            "alias": alias,
            "previous_version": request.previous,
            "verdict": str(done.report.verdict),
            "run_id": log.run_id,
            "audit": log.stem,
            "data_digest": done.report.digests["data_digest"],
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        tags, move = records.audit_tags(record) | records.outcome_tags(done.outcome, reason), None
        if done.moved:
            tags |= records.record_tag(record)
            pending = records.outcome_tags("pending", f"Was about to take {name}@{alias}.")
            move = Move(alias, version, pending)
        commit(client, name, version, tags=tags, move=move, confirm=confirm, cleanup=log.cleanup)
        if done.moved:
            details |= {"run_id": log.run_id, "override_reason": override_reason}
            log.cleanup.insist(
                "store the policy on the version; it is kept only in the run",
                partial(records.write_details, client, model_version, alias, details),
            )
        describe = partial(
            headlines.describe_version, name, version, done.outcome, reason, log.report_link
        )
        log.cleanup.insist("link the version to its report", describe)
    log.outcome(done.outcome, reason)


def roll_back(name: str, alias: str) -> str | None:
    """Undo the promotion of the alias's holder. Returns the version that holds it now, if any.

    Any error but `AliasUnknown` means that the alias did not move.

    Parameters
    ----------
    name
        The registered model.
    alias
        The alias to give back.

    Examples
    --------
    >>> previous = mlflow_plugin.roll_back("tickets", "champion")
    """
    client, cleanup = mlflow.MlflowClient(), Cleanup()

    def confirm() -> None:
        if holder_of(client, name, alias) != version:
            raise RegistryChanged(f"{name}@{alias} has just moved, so nothing was changed.")

    with interrupts.guarded(), bounded_waits():
        permissions.check_can_edit_model(client, name)
        version = holder_of(client, name, alias)
        model_version = client.get_model_version(name, version) if version else None
        record = records.read_record(client, model_version, alias) if model_version else None
        if version is None or record is None:
            raise InputError(
                f"{name}@{alias} was not set by a promotion, so there is nothing to undo."
            )
        previous: str | None = record["previous_version"]
        if previous is None:
            permissions.check_can_manage_model(client, name, version)
        state = f"went back to version {previous}" if previous else "was unset"
        reason = f"Rolled back: {name}@{alias} {state} at {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
        pending = records.outcome_tags("pending", f"Was about to give {name}@{alias} back.")
        tags, move = records.outcome_tags("rolled back", reason), Move(alias, previous, pending)
        commit(client, name, version, tags=tags, move=move, confirm=confirm, cleanup=cleanup)
        cleanup.insist(
            "note the rollback in the promotion's run",
            lambda: log_outcome(record["run_id"], record["audit"], "rolled back", reason),
        )
        cleanup.insist(
            "note the rollback in the version's description",
            partial(headlines.describe_version, name, version, "rolled back", reason, None),
        )
    return previous
