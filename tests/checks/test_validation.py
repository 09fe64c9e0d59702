"""A user's check cannot alter the results of other checks, and its typos are errors."""

import pytest

import audit


class Custom(audit.Check):
    name = "custom"

    def __init__(self, needs=(), sees="labelled", **result_fields):
        self.needs = needs
        self.sees = sees
        self.result_fields = {"name": self.name, "verdict": audit.Verdict.ALIGNED} | result_fields

    def judge(self, sums, sample, context):
        return audit.CheckResult(summary="It ran.", **self.result_fields)


FAILURE = audit.Finding("custom", audit.Verdict.MISALIGNED, "rows", "It failed.", "")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (Custom(details={"performance": {"accuracy": 1.0}}), "details with the keys 'performance'"),
        (Custom(details={"drop": 0.1}), "details with the keys 'drop'"),
        (Custom(needs=("date",)), "'date'. Did you mean 'dates'"),
        (Custom(needs="labels"), r"write needs = \('labels',\)"),
        (Custom(sees="labeled"), "Did you mean 'labelled'"),
        (Custom(name="decisions"), "must return self.result"),
        (Custom(findings=[FAILURE]), "which its findings do not have"),
        (Custom(metrics={"accuracy": 1.0}), "metrics 'accuracy', as another check does"),
    ],
)
def test_an_invalid_check_is_an_error(predicted, check, message):
    options = {"text": "text", "label": "label", "predictions": "sound", "min_accuracy": 0.99}
    with pytest.raises(audit.InputError, match=message):
        audit.audit_model(predicted.head(200), **options, topics=2, checks=[check])
