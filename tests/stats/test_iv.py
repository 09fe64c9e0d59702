"""The IV estimators against linearmodels, ivmodels and simulations with known truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ivmodels.tests import anderson_rubin_test
from linearmodels.iv import IV2SLS, IVGMM, IVLIML

import audit
from audit.effects.pattern import contrasts
from audit.stats.anderson_rubin import anderson_rubin, subvector_set
from audit.stats.estimate import Clusters
from audit.stats.iv import IVSystem, cross_products
from audit.stats.iv_diagnostics import overidentification, relevance
from audit.stats.norm import Norm
from audit.stats.periods import period_of, period_starts
from benchmarks.iv_coverage import one_run

ROWS = 900


def draw(strength=0.5, clustered=False, seed=0):
    rng = np.random.default_rng(seed)
    z, confounder = rng.normal(size=(ROWS, 6)), rng.normal(size=(ROWS, 1))
    w = np.column_stack([np.ones(ROWS), rng.normal(size=ROWS)])
    x = strength * z @ rng.normal(size=(6, 3)) + confounder + w[:, 1:] + rng.normal(size=(ROWS, 3))
    y = x @ [1, -1, 0.5] + confounder[:, 0] + (1 + np.abs(z[:, 0])) * rng.normal(size=ROWS)
    codes = rng.integers(0, 200, ROWS) if clustered else np.arange(ROWS)
    system = IVSystem(cross_products(w, z, x, y[:, None], Clusters.of(codes)), 2, 6, 3)
    return system, (y, w, x, z), codes


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("oracle", [IV2SLS, IVLIML])
def test_estimates_and_robust_errors_match_linearmodels(oracle, clustered):
    system, arrays, codes = draw(clustered=clustered)
    errors = {"cov_type": "clustered", "clusters": codes} if clustered else {"cov_type": "robust"}
    theirs = oracle(*arrays).fit(**errors)
    ours = system.fit(system.outcomes[:, 0], liml=oracle is IVLIML)[0]
    np.testing.assert_allclose(ours.value, theirs.params.iloc[2:], atol=1e-8)
    np.testing.assert_allclose(ours.summary.se, theirs.std_errors.iloc[2:], atol=1e-8)


def test_diagnostics_match_linearmodels():
    system, arrays, _ = draw()
    first_stage = IV2SLS(*arrays).fit(cov_type="robust").first_stage.diagnostics
    ours = [relevance(system, each).statistic for each in system.regressors.T]
    np.testing.assert_allclose(ours, first_stage["f.stat"], rtol=1e-8)
    j, theirs = overidentification(system, system.outcomes[:, 0]), IVGMM(*arrays).fit().j_stat
    assert (j.statistic, j.p_value) == pytest.approx((theirs.stat, theirs.pval), abs=1e-8)


def test_a_reference_reports_what_linearmodels_finds_for_its_topics():
    from audit.data.dates import DateFormat
    from audit.text.tokens import tokenise

    data = audit.simulate(300, seed=3).data
    reference = audit.fit_reference(data, text="text", label="label", date="date")
    days = DateFormat()(data.date)
    periods = pd.get_dummies(
        period_of(days, reference.pattern.instrumentation.period_starts), drop_first=True
    )
    shares = reference.codebook.shares(tokenise(data.text.tolist()))
    theirs = IV2SLS(data.label, np.ones(300), shares @ contrasts(5), periods.astype(float)).fit()
    np.testing.assert_allclose(
        reference.pattern.effects[0].estimate, contrasts(5) @ theirs.params.iloc[1:], atol=1e-6
    )


@pytest.mark.parametrize(("strength", "bounded"), [(0.5, True), (0.0, False)])
def test_robust_sets_match_ivmodels(strength, bounded):
    system, (y, w, x, z), _ = draw(strength)
    ours = subvector_set(system, system.outcomes[:, 0], np.array([1.0, 0, 0]))
    assert ours.is_bounded == bounded
    ends = [end for end in ours.intervals[0] if np.isfinite(end)]

    def p_value(value):
        return anderson_rubin_test(z, x[:, :1], y, np.array([value]), W=x[:, 1:], C=w[:, 1:])[1]

    assert list(map(p_value, ends)) == pytest.approx([0.05] * len(ends), abs=1e-6)
    assert all((value in ours) == (p_value(value) > 0.05) for value in np.linspace(-3, 3, 61))


def test_the_gap_test_is_never_bolder_than_the_classical_one():
    system, (y, w, x, z), _ = draw()
    for slopes in ([1, -1, 0.5], [1.4, -1, 0.5]):
        ours = anderson_rubin(system, system.outcomes[:, 0] - system.regressors @ slopes)
        theirs = anderson_rubin_test(z, x, y, np.array(slopes, dtype=float), C=w[:, 1:])[0]
        assert 0.6 * theirs < ours.f <= theirs + 1e-8
    assert ours.p_value < 0.001


@pytest.mark.parametrize("strength", ["strong", "weak", "useless"])
def test_coverage_and_size_by_simulation(strength):
    runs = pd.DataFrame(one_run(strength, seed, rows=2000) for seed in range(200)).mean(
        numeric_only=True
    )
    assert runs["robust set covers"] > 0.91
    assert max(runs.filter(like="gap test")) <= 0.08
    if strength == "strong":
        assert 0.925 < runs["2SLS covers"] < 0.975
        assert runs["OLS covers"] < 0.6


@pytest.mark.parametrize("length", [0.0, 1.0, 3.0, 10.0])
def test_bounds_on_a_length_hold(length):
    rng = np.random.default_rng(0)
    sd, mean = np.array([1.5, 1, 1, 0.5]), length * np.array([0.5, 0.5, 0.5, 0.5])
    bounds = np.array(
        [Norm(mean + sd * rng.normal(size=4), np.diag(sd**2)).interval(0.05) for _ in range(1000)]
    )
    assert np.mean(bounds[:, 0] > length) < 0.065
    assert np.mean(bounds[:, 1] < length) < 0.065
    assert np.median(bounds[:, 1] - bounds[:, 0]) < 4.5


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 40), min_size=30, max_size=300), st.integers(2, 12))
def test_periods_depend_on_order_alone_and_are_never_tiny(days, wanted):
    days = np.array(days, dtype=float)
    periods, stretched = (
        period_of(each, period_starts(each, wanted)) for each in (days, 7 * days**2 - 5)
    )
    assert (periods == stretched).all()
    assert np.bincount(periods).min() >= 10
