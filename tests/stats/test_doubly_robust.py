"""The doubly robust estimator against DoubleML and scikit-learn."""

import numpy as np
import pytest
from doubleml import DoubleMLData, DoubleMLIRM
from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from audit.stats.calibration import calibrate
from audit.stats.doubly_robust import DoublyRobust, Nuisance, Target, score_sums
from audit.stats.estimate import Clusters
from audit.stats.ridge import Start, logistic_ridge, sparse_ridge
from audit.stats.second_order import Similarity
from audit.stats.sensitivity import Sensitivity


def world(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    m = expit(0.8 * x[:, 0].clip(-3, 3) - 0.3)
    a = (rng.random(rows) < m).astype(float)
    g0 = x[:, 0] + x[:, 1] ** 2
    return x, a, g0 + 0.5 * a + rng.normal(size=rows), m, g0


def estimate(target, a, y, m, g0, g1):
    nuisance = Nuisance(m, g0[:, None], g1[:, None])
    chosen = Target.treated(a, m) if target == "iatt" else Target.everyone(len(a))
    sums = score_sums(a, y[:, None], nuisance, chosen, Clusters.of(np.arange(len(a))))
    return DoublyRobust.of(sums)


@pytest.mark.parametrize(("target", "score"), [("iate", "ATE"), ("iatt", "ATTE")])
def test_matches_doubleml_given_the_same_nuisance_predictions(target, score):
    x, a, y, m, g0 = world(800)
    g0, g1 = 0.9 * g0, 0.8 * g0 + 0.4
    theirs = DoubleMLIRM(
        DoubleMLData.from_arrays(x, y, a), DMLDummyRegressor(), DMLDummyClassifier(), score=score
    )
    theirs.fit(
        external_predictions={"d": {"ml_m": m[:, None], "ml_g0": g0[:, None], "ml_g1": g1[:, None]}}
    )
    theirs.sensitivity_analysis(cf_y=0.04, cf_d=0.03)
    ours = estimate(target, a, y, m, g0, g1)
    elements, limits = theirs.sensitivity_elements, theirs.sensitivity_params
    assert ours.effect.value[0] == pytest.approx(theirs.coef[0], abs=1e-8)
    assert ours.effect.summary.se[0] == pytest.approx(theirs.se[0], abs=1e-8)
    assert ours.sigma2.value[0] == pytest.approx(elements["sigma2"].item(), abs=1e-8)
    assert ours.nu2.value[0] == pytest.approx(elements["nu2"].item(), abs=1e-8)

    sensitivity = Sensitivity.of(ours)
    bounds = sensitivity.bounds(np.sqrt(0.04), np.sqrt(0.03 / 0.97))
    (low, high), (least, most) = (
        [limits[key][end][0] for end in ("lower", "upper")] for key in ("theta", "ci")
    )
    assert [bounds.low, bounds.high] == pytest.approx([low, high], abs=1e-6)
    # DoubleML's influence values have the other sign, which swaps the two ends' standard errors.
    margins = [bounds.low - bounds.confidence_low, bounds.confidence_high - bounds.high]
    assert margins == pytest.approx([most - high, low - least], abs=1e-6)
    assert sensitivity.robustness_share == pytest.approx(limits["rv"][0], abs=1e-4)
    at_limit = sensitivity.robustness_value_at_limit()
    assert sensitivity.bounds(1, at_limit).confidence_low == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("target", ["iatt", "iate"])
def test_either_nuisance_model_may_be_wrong_but_not_both(target):
    _, a, y, m, g0 = world(60_000)
    flat, zero = np.full(len(a), a.mean()), np.zeros(len(a))
    assert estimate(target, a, y, flat, g0, g0 + 0.5).effect.value[0] == pytest.approx(
        0.5, abs=0.04
    )
    assert estimate(target, a, y, m, zero, zero).effect.value[0] == pytest.approx(0.5, abs=0.06)
    assert estimate(target, a, y, flat, zero, zero).effect.value[0] > 1.0


def test_ridge_fits_match_scikit_learn():
    x, a, y, *_ = world(20_000)
    ours = logistic_ridge(
        np.column_stack([np.ones(len(a)), x]), a, np.ones(len(a)), np.zeros(3, dtype=int), Start()
    )
    theirs = LogisticRegression(C=4, tol=1e-8).fit(x, a)
    np.testing.assert_allclose(ours, [*theirs.intercept_, *theirs.coef_[0]], atol=1e-4)
    words = sparse.random(500, 40, 0.1, format="csr", random_state=0)
    expected = Ridge(2.0, fit_intercept=False).fit(words.toarray(), y[:500]).coef_
    np.testing.assert_allclose(sparse_ridge(words, y[:500, None], 2.0)[:, 0], expected, atol=1e-6)


def test_calibration_is_platt_scaling_and_never_turns_a_model_round():
    _, a, _, m, _ = world(5000)
    timid = expit(0.3 * np.log(m / (1 - m)) + 1)
    chances, labels = np.column_stack([1 - timid, timid]), np.column_stack([1 - a, a])
    logits = np.log(timid / (1 - timid))[:, None]
    platt = LogisticRegression(C=1e9, tol=1e-9).fit(logits, a).predict_proba(logits)
    np.testing.assert_allclose(calibrate(chances, labels, np.ones(5000))(chances), platt, atol=1e-3)
    np.testing.assert_allclose(calibrate(chances, 1 - labels, np.ones(5000))(chances), chances)
    weights = np.arange(5000) % 3 + 1.0
    platt = LogisticRegression(C=1e9, tol=1e-9).fit(logits, a, weights).predict_proba(logits)
    np.testing.assert_allclose(calibrate(chances, labels, weights)(chances), platt, atol=1e-3)


def test_the_bounds_standard_errors_match_their_spread_over_samples():
    def bounds(seed):
        _, a, y, m, g0 = world(400, seed)
        # A skewed outcome makes the estimate and σ ν move together.
        y = y + 3 * a * np.random.default_rng([seed, 1]).exponential(size=400)
        return Sensitivity.of(estimate("iate", a, y, m, g0, g0 + 0.5)).bounds(
            0.6, 0.6, level=0.8413
        )

    runs = [bounds(seed) for seed in range(400)]
    for end, limit in (("low", "confidence_low"), ("high", "confidence_high")):
        values, limits = (np.array([getattr(each, name) for each in runs]) for name in (end, limit))
        assert np.abs(limits - values).mean() == pytest.approx(values.std(), rel=0.15)


def test_the_second_order_term_matches_its_sum_over_pairs():
    rng = np.random.default_rng(0)
    words = sparse.random(600, 400, 0.05, "csr", random_state=0)
    base = np.column_stack([np.ones(600), rng.normal(size=(600, 3))])
    residual, weights, folds = rng.normal(size=600), rng.uniform(0.3, 1, 600), np.arange(600) % 7
    left = words.toarray() - base @ np.linalg.lstsq(base, words.toarray(), rcond=None)[0]
    sizes = np.sum(left**2, axis=0)
    left /= np.sqrt(sizes + np.sort(sizes)[-101])
    pairs = left @ left.T * (folds[:, None] != folds)
    exact = (
        pairs
        @ (weights * residual)
        * np.sum(left**2)
        * weights.mean()
        / (weights @ pairs**2 @ weights)
    )
    missed, values = Similarity.of(words, base).missed(residual[:, None], weights, folds)
    assert missed(words, base, folds) == pytest.approx(values, abs=1e-5)
    assert missed(words, base, folds)[:, 0] == pytest.approx(exact, rel=0.1, abs=1e-3)


def test_a_heavy_weight_never_makes_overlap_look_better_than_a_trials():
    _, a, y, _, g0 = world(800)
    share = a.mean()
    for chance in np.linspace(0.9, 0.99, 40):
        m = np.full(len(a), share)
        m[np.argmin(a)] = chance
        assert estimate("iatt", a, y, m, g0, g0).nu2.value[0] >= 1 / (share * (1 - share))
