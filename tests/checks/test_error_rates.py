"""Seeded simulations with known truth. benchmarks/error_rates.py runs more of them."""

import numpy as np
import pytest
import statsmodels.api as sm

import audit
from audit.stats.estimate import Clusters, Estimate
from benchmarks import error_rates
from tests.tickets import COLUMNS


@pytest.mark.parametrize("label_effect", [0, 0.1])
def test_at_the_tolerance_neither_verdict_is_commoner_than_stated(label_effect):
    passes, convictions = error_rates.effect_at_tolerance(label_effect, runs=20_000)
    assert passes < 0.055 and convictions < 0.055


@pytest.mark.parametrize("groups", [10, 20])
def test_intervals_cover_with_few_groups(groups):
    assert 0.935 < error_rates.mean_coverage(groups, runs=4000) < 0.98


def test_intervals_on_equal_groups_are_statsmodels():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(12), 30)
    values, clusters = rng.normal(size=12)[codes] + rng.normal(size=360), Clusters.of(codes)
    ours = Estimate.ratio(clusters.sum(values[:, None]), clusters.sum(np.ones((360, 1))))
    theirs = sm.OLS(values, np.ones(360)).fit(
        cov_type="cluster", cov_kwds={"groups": codes}, use_t=True
    )
    assert np.ravel(ours.summary.interval()) == pytest.approx(theirs.conf_int()[0], abs=1e-9)


def test_too_few_groups_are_called_groups(predicted):
    with pytest.raises(audit.InputError, match="only 8 groups have it"):
        audit.isolated_effect(
            predicted.assign(team=predicted.index % 8),
            text="text",
            treatment=["furious"],
            outcome="label",
            group="team",
        )


def test_a_gap_at_the_subject_tolerance_is_not_logged_as_aligned(predicted):
    def check(**policy):
        report = audit.audit_model(predicted, **COLUMNS, predictions="faulty", **policy)
        return next(check for check in report.checks if check.name == "subjects")

    gap = check(shrinkage=1, exaggeration=1).metrics["subjects/gap"]
    near = check(shrinkage=1, exaggeration=1, hard_label_leeway=1, subject_tolerance=max(gap, 1e-3))
    assert near.verdict == "inconclusive"


def test_an_audits_effect_is_the_studys_under_one_setting(predicted):
    report = audit.audit_model(
        predicted, **COLUMNS, predictions="sound", attributes={"anger": ["furious"]}
    )
    study = audit.isolated_effect(
        predicted, text="text", treatment=["furious"], outcome="label", as_in_audit=True
    )
    logged = report.effects[-1].label
    assert (study.estimate, study.se, study.robustness_value) == pytest.approx(
        (logged.estimate, logged.se, logged.robustness_value), abs=1e-6
    )
