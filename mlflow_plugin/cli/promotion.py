"""The commands that move an alias."""

from argparse import Namespace

from mlflow_plugin.cli.outcome import EXIT_CODES, Outcome, audit_options


def run_promote(args: Namespace) -> Outcome:
    from mlflow_plugin.promotion import promote

    done = promote(
        args.model_uri,
        args.data,
        alias=args.alias,
        dry_run=args.dry_run,
        override=args.override,
        compare_with_holder=not args.skip_holder,
        **audit_options(args),
    )
    names = ("outcome", "action", "approved", "moved", "version", "previous_version", "run_id")
    extras = {name: getattr(done, name) for name in names}
    code = 0 if done.approved else EXIT_CODES[done.report.verdict] or EXIT_CODES["misaligned"]
    message = f"{done.action}\nLogged to MLflow run {done.run_id}."
    return Outcome(done.report, code, message, extras, is_final=not args.dry_run)


def run_rollback(args: Namespace) -> Outcome:
    from mlflow_plugin.promotion import roll_back

    version = roll_back(args.name, args.alias)
    state = f"points to version {version} again" if version else "is unset again"
    message = f"{args.name}@{args.alias} {state}."
    return Outcome(message=message, extras={"version": version}, is_final=True)
