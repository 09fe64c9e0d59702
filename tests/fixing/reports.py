"""Reports with given findings, for tests of repair that need no audit."""

from audit.core.verdict import Finding, Verdict


def make_report(*causes, column=None, verdict=Verdict.MISALIGNED):
    findings = [
        Finding("reliance", verdict, cause.name, "", "", cause=cause, column=column)
        for cause in causes
    ]
    return {"accuracy": None, "findings": findings, "waived": [], "settings": {"policy": {}}}
