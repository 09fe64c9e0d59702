import numpy as np
import pytest
import statsmodels.api as sm

import audit
from audit.published.regressions import Coefficients, logit, second_stage
from tests.tickets import COLUMNS


def test_the_replication_has_the_papers_signature(predicted, train):
    result = audit.replicate_published(
        predicted, original=train, synthetic=predicted, predictions={"model": "sound"}, **COLUMNS
    )
    for phase in (result.original, result.synthetic, result.predicted["model"]):
        for fit in (phase.ols, phase.rlm):
            assert fit.rank == 2
            assert fit.values[0] == pytest.approx(fit.values[1:].sum(), abs=1e-8)
        assert np.abs(phase.collinearity) == pytest.approx(1)
        assert [each.p_value for each in phase.simple] == pytest.approx(
            [phase.date_on_class.p_value] * 5, rel=1e-4
        )
    assert not hasattr(result, "verdict")
    assert all(f"Table {number}." in audit.to_text(result) for number in (7, 9, 10, 11, 12, 13, 17))


def test_the_papers_rule_reaches_the_papers_conclusion():
    def table(values, p_values):
        return Coefficients(np.array(values), np.ones(6), np.array(p_values))

    table_9 = table([0.4227, 0.1490, 0.3362, -0.1478, -0.0358, 0.1210], [0, 0, 0, 0, 0.130, 0])
    tables_14_to_16 = [
        table([0.4155, 0.0829, 0.3311, -0.1328, -0.0889, 0.3251], [0, 0, 0, 0.062, 0.152, 0]),
        table([0.3940, 0.0786, 0.3147, -0.1265, -0.0847, 0.3089], [0, 0, 0.001, 0.075, 0.172, 0]),
        table([0.4153, 0.0843, 0.3457, -0.1437, -0.0982, 0.3382], [0, 0, 0, 0.043, 0.113, 0]),
    ]
    assert [each.aligns_with(table_9) for each in tables_14_to_16] == [False, False, True]


def test_the_regressions_are_statsmodels_own_where_those_are_defined():
    rng = np.random.default_rng(0)
    x = rng.normal(3, 1, (2000, 2))
    y = (rng.random(2000) < 0.1 * x[:, 0]).astype(float)
    for robust, model in ((False, sm.OLS), (True, sm.RLM)):
        ours, theirs = second_stage(y, x, robust), model(y, sm.add_constant(x)).fit()
        np.testing.assert_allclose(
            [ours.values, ours.se, ours.p_values],
            [theirs.params, theirs.bse, theirs.pvalues],
            atol=1e-6,
        )
    ours, hc0 = logit(y, x[:, 0]), sm.Logit(y, sm.add_constant(x[:, 0])).fit(disp=0, cov_type="HC0")
    np.testing.assert_allclose(ours.values, hc0.params, atol=1e-6)
    assert (hc0.bse < ours.se).all() and (ours.se < 1.01 * hc0.bse).all()
