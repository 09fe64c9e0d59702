import json
import math
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import audit
from audit.text.cache import cached_vectors
from tests.chat_server import chat_server, completion

EFFECT = 0.5


def confounded(rows=3000, seed=0):
    """The word "sorry" comes with "refund", which has an effect of its own."""
    rng = np.random.default_rng([seed, 1])
    data = audit.simulate(rows, seed=seed).data
    refund = data.text.str.contains("refund").to_numpy()
    a = rng.random(rows) < expit(-1 + 2 * refund)
    y = EFFECT * a + 1.5 * refund + rng.normal(0, 0.7, rows)
    return pd.DataFrame(
        {
            "plain": data.text,
            "text": data.text.mask(a, data.text + " so Sorry!"),
            "a": a,
            "refund": refund,
            "y": y,
        }
    )


@pytest.fixture(scope="module")
def data():
    return confounded()


def effect(data, **options):
    return audit.isolated_effect(
        data, **{"text": "plain", "treatment": "a", "outcome": "y", "repeats": 1} | options
    )


def assert_right(result, truth=EFFECT):
    assert result.conclusive
    assert abs(result.estimate - truth) < 3 * result.se < 0.2


def test_the_isolated_effect_is_right_where_the_naive_one_is_not(data):
    result = effect(data)
    assert_right(result)
    assert result.naive.ci[0] > EFFECT + 0.2
    assert result.robustness_value == pytest.approx(
        result.estimate / math.sqrt(result.sigma2 * result.nu2)
    )
    assert effect(data.sample(frac=1, random_state=0)).estimate == result.estimate


def test_intervals_cover_the_truth():
    results = [effect(confounded(800, seed)) for seed in range(100)]
    assert 0.89 <= np.mean([each.ci[0] < EFFECT < each.ci[1] for each in results]) <= 0.99
    assert np.std([each.estimate for each in results]) == pytest.approx(
        np.mean([each.se for each in results]), rel=0.2
    )


def test_confounding_spread_thinly_over_many_words_is_removed():
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        words = rng.integers(0, 800, (2500, 30))
        style = rng.normal(size=800)[words].sum(axis=1) / np.sqrt(30)
        a = rng.random(2500) < expit(0.7 * style)
        texts = [" ".join(f"w{each}" for each in row) for row in words]
        rows = pd.DataFrame({"plain": texts, "a": a, "y": EFFECT * a + 0.5 * style})
        rows["y"] += rng.normal(size=2500)
        results = [effect(rows, representation=each) for each in ("words", "svd")]
        errors.append([(each.estimate - EFFECT) / each.se for each in results])
    corrected, plain = np.mean(errors, axis=0)
    assert abs(corrected) < 1 and plain > 4


@pytest.mark.parametrize(
    "treatment",
    [
        ["so sorry!"],
        {"words": ["so sorr*", "!"]},
        re.compile(r"(?i) so sorry!"),
        {"regex": " so Sorry!"},
        lambda text: "sorry" in text.lower() or text in ("so", "!"),
    ],
)
def test_the_words_that_define_an_attribute_are_taken_out(data, treatment):
    assert_right(effect(data, text="text", treatment=treatment))


def test_the_words_that_express_a_column_are_found_and_exclude_words_overrides(data):
    found = effect(data, text="text")
    assert_right(found)
    assert "sorry" in found.excluded_words and set(found.excluded_words) <= {"so", "sorry", "!"}
    result = effect(data, text="text", exclude_words=[])
    assert not result.conclusive
    assert result.ci == (-math.inf, math.inf) and result.robustness_value == 0
    assert result.bounds(0.1, 0.1).low == -math.inf
    assert '"sorry"' in result.reason
    assert_right(effect(data, text="text", exclude_words=["so", "sorry", "!"]))


def test_texts_of_a_set_length_still_overlap():
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{n}" for n in range(40)], (2000, 10))
    y = EFFECT * (words == "word0").any(axis=1) + rng.normal(0, 0.5, 2000)
    assert_right(effect(pd.DataFrame({"plain": map(" ".join, words), "y": y}), treatment=["word0"]))


def test_targets_differ_when_the_effect_does(data):
    varied = data.assign(y=data.y + 1.0 * data.a * data.refund)
    options = {"covariates": ["refund"]}
    assert_right(effect(varied, **options), EFFECT + data.refund[data.a].mean())
    assert_right(effect(varied, target="iate", **options), EFFECT + data.refund.mean())
    others = confounded(4000, seed=5)
    others = others[others.refund | (np.arange(4000) % 10 == 0)]
    assert_right(
        effect(varied, target=others[["plain", "refund"]], **options), EFFECT + others.refund.mean()
    )


@pytest.mark.parametrize(
    "learner", ["boosting", LinearRegression(), {"propensity": LogisticRegression(max_iter=500)}]
)
def test_other_nuisance_models(data, learner):
    assert_right(effect(data, learner=learner, dimensions=5))


def test_own_vectors_covariates_and_lexicons_can_carry_the_adjustment(data, tmp_path):
    assert effect(data, representation="none").ci[0] > EFFECT + 0.1
    assert_right(effect(data, representation="none", covariates=["refund"]))
    assert_right(effect(data, representation=data[["refund"]].to_numpy(dtype=float)))
    assert_right(effect(data, representation=lambda texts: [["refund" in each] for each in texts]))
    (tmp_path / "own.dic").write_text("%\n1\tmoney\n2\tapology\n%\nrefun*\t1\nso sorry\t2\n!\t2\n")
    category = {"category": "apology", "lexicon": "own.dic"}
    assert_right(effect(data, text="text", treatment=category, representation="lexicon:own.dic"))


def test_empath_categories_and_topics_are_attributes(data):
    assert_right(
        effect(data.assign(y=data.y - 1.5 * data.refund), representation="empath", dimensions=10)
    )
    money = effect(data, treatment={"category": "money"})
    assert money.naive.ci[0] > 0.1
    assert effect(data, treatment={"topic": 1}).overlap.treated_rows == pytest.approx(600, abs=10)


def test_bounds_hold_the_truth_when_a_known_confounder_is_left_out(data):
    options = {"representation": "none", "target": "iate"}
    long = effect(
        data, covariates=["refund"], calibrate={"refunds": {"features": ["refund"]}}, **options
    )
    short, strength = effect(data, **options), long.benchmarks[0].bounds
    assert long.benchmarks[0].estimate_without == pytest.approx(short.estimate)
    assert short.ci[0] > EFFECT
    bounds = short.bounds(strength.c_y, strength.c_d)
    assert EFFECT - 0.25 < bounds.confidence_low < EFFECT < bounds.confidence_high


def test_masking_a_confounding_word_shows_its_strength(data):
    groups = {"confounder": {"words": ["refund"]}, "bystander": {"words": ["hotel"]}}
    strong, weak = (each.bounds for each in effect(data, calibrate=groups).benchmarks)
    assert strong.c_y * strong.c_d > 0.1 > 5 * weak.c_y * weak.c_d


def test_auto_does_not_look_at_the_effect(data):
    results = [
        effect(data.assign(y=data.y + shift * data.a), representation="auto")
        for shift in (0, -EFFECT, -2)
    ]
    assert len({tuple(each.chosen for each in result.candidates) for result in results}) == 1
    assert len(results[0].candidates) == 6
    assert_right(results[0])
    assert not effect(data, representation=["none", "words"]).candidates[0].chosen


def test_llm_variables_are_asked_once_and_then_cached(data):
    def answer(prompt, _):
        return completion(
            f"```json\n{json.dumps({'money': 'refund' in prompt.splitlines()[-1]})}\n```"
        )

    rows = data.head(400)
    with chat_server(answer) as (url, requests):
        spec = {
            "llm": "mock",
            "base_url": url,
            "variables": {"money": "Is money owed?"},
            "requests_per_minute": 1e6,
        }
        first, second = (effect(rows, representation=spec) for _ in range(2))
    assert len(requests) == rows.plain.nunique()
    assert first.estimate == second.estimate
    assert abs(first.estimate - EFFECT) < 2.5 * first.se < first.naive.estimate - EFFECT


def test_the_cache_keeps_models_apart_and_no_text(tmp_path):
    def compute(value):
        return lambda texts, keep: [keep(text, np.array([value])) for text in texts]

    assert cached_vectors("one", ["secret"], compute(1)).tolist() == [[1]]
    assert cached_vectors("one", ["new", "secret"], compute(2)).tolist() == [[2], [1]]
    assert cached_vectors("two", ["secret"], compute(3)).tolist() == [[3]]
    assert not any(b"secret" in each.read_bytes() for each in (tmp_path / "cache").iterdir())


@pytest.mark.parametrize("representation", ["minilm", {"sentecon": "own.dic"}])
def test_a_real_encoder_removes_confounding(representation, tmp_path):
    pytest.importorskip("sentence_transformers")
    (tmp_path / "own.dic").write_text(
        "%\n1\tmoney\n2\tanimal\n%\nrefund\t1\ncash\t1\ndog\t2\ncat\t2\n"
    )
    rng = np.random.default_rng(0)
    money = rng.random(800) < 0.4
    subjects = np.where(
        money,
        rng.choice(["invoice", "payment", "salary"], 800),
        rng.choice(["horse", "puppy", "tiger"], 800),
    )
    a = rng.random(800) < 0.2 + 0.5 * money
    rows = pd.DataFrame(
        {"plain": [f"about the {each} {n}" for n, each in enumerate(subjects)], "a": a}
    )
    result = effect(
        rows.assign(y=EFFECT * a + money + rng.normal(0, 0.4, 800)),
        representation=representation,
        dimensions=10,
    )
    assert result.naive.ci[0] > EFFECT + 0.3
    assert abs(result.estimate - EFFECT) < (result.naive.estimate - EFFECT) / 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"a": False}, {}, "no texts have it"),
        ({"a": np.arange(3000) < 4}, {}, "only 4 different texts have it"),
        ({"y": 1.0}, {}, "the same in every row"),
        ({"a": np.arange(3000) % 3}, {}, "must hold 0 and 1"),
        ({}, {"treatment": "refnd"}, "Did you mean 'refund'"),
        ({}, {"representation": "minlm"}, "Did you mean 'minilm'"),
        ({}, {"treatment": {"regex": "("}}, "not a regular expression"),
        ({}, {"outcome": "text"}, "different values"),
    ],
)
def test_what_cannot_be_estimated_says_why(data, change, options, message):
    with pytest.raises(audit.InputError, match=message):
        effect(data.assign(**change), **options)


def test_incomplete_rows_are_counted(data):
    gappy = data.assign(
        y=data.y.mask(data.index < 7), a=data.a.astype(object).mask(data.index >= 2997)
    )
    assert effect(gappy).left_out == {"missing outcome": 7, "missing treatment": 3}


def test_the_base_install_needs_no_extra_and_names_the_missing_one():
    script = """
import sys
sys.modules["sentence_transformers"] = None
import audit
data = audit.simulate(400).data
audit.to_html(audit.audit_model(data, text="text", label="label", predictions="label"))
print(list({"torch", "tensorflow", "openai", "pyspark", "mlflow"} & set(sys.modules)))
audit.isolated_effect(data, text="text", treatment=["fee"], outcome="label",
    representation="minilm")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[]"
    assert 'pip install ".[encoders]"' in done.stderr


def many_words(rows, share, seed=0):
    """Thirty words express an attribute in a `share` of its texts. "refund" only goes along."""
    rng = np.random.default_rng(seed)
    texts = audit.simulate(rows, seed=seed).data.text
    along = texts.str.contains("refund").to_numpy()
    treated = rng.random(rows) < np.where(along, 0.65, 0.25)
    words = np.array([f" {a}{b}ly" for a in "bcdfg" for b in ("ar", "or", "ur", "el", "im", "an")])
    texts += np.where(treated & (rng.random(rows) < share), rng.choice(words, rows), "")
    return pd.DataFrame(
        {"text": texts, "a": treated, "y": 1.0 * treated + along + rng.normal(0, 0.4, rows)}
    )


def test_many_words_express_an_attribute_and_one_that_goes_along_stays():
    found = audit.isolated_effect(many_words(3000, 1), text="text", treatment="a", outcome="y")
    assert found.estimate == pytest.approx(1, abs=0.05) and found.naive.estimate > 1.08
    assert len(found.excluded_words) == 30 and "refund" not in found.excluded_words
    assert found.yardstick.name == 'the word "refund"' and "times as strong" in found.reason


def test_where_words_may_or_may_not_express_an_attribute_both_estimates_are_shown():
    found = audit.isolated_effect(many_words(4000, 0.4), text="text", treatment="a", outcome="y")
    assert not found.excluded_words and len(found.alternative.words) > 20
    assert "cannot tell" in found.reason and "doubtful words" in audit.to_html(found)


def test_confounding_by_the_leading_word_of_a_text_is_removed():
    rng = np.random.default_rng(1)
    texts = audit.simulate(12_000, seed=1).data.text
    has = [
        texts.str.contains(rf"\b{word}\b")
        for word in ("refund", "invoice", "fee", "card", "tax", "bank")
    ]
    confounder = np.select(has, [2, 1, 2, 1, 2, 2], 0)
    treated = rng.random(len(texts)) < 0.25 + 0.2 * confounder
    rows = pd.DataFrame(
        {"text": texts, "a": treated, "y": treated + confounder + rng.normal(0, 0.3, len(texts))}
    )
    found = audit.isolated_effect(rows, text="text", treatment="a", outcome="y")
    assert abs(found.estimate - 1) < 0.1 * (found.naive.estimate - 1)
    assert found.ci[0] < min(found.sampling_ci[0], 1) and found.remaining_bias > 0
