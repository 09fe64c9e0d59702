from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

import audit
from tests import tickets
from tests.tickets import COLUMNS


@pytest.fixture
def run(test_rows, reference):
    return lambda data=test_rows, **options: audit.audit_model(
        data, **COLUMNS | {"reference": reference} | options
    )


def verdicts(report):
    return {check.name: check.verdict for check in report.checks}


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LogisticRegression(C=0.05),
        LogisticRegression(class_weight={"urgent": 4}),
        MultinomialNB(),
        LinearSVC(),
    ],
    ids=["plain", "timid", "class weights", "bayes", "margins"],
)
def test_sound_models_are_aligned(run, train, estimator):
    report = run(model=tickets.fit(train, estimator), attributes={"anger": ["furious"]})
    assert report.verdict == "aligned"
    assert report.findings == []
    assert report.metrics["causal_audit/passed"] == 1
    assert report.metrics["causal_audit/effect/anger/model_robustness_value"] > 0


def test_shuffled_constant_date_only_and_reversed_predictions_are_misaligned(run, predicted):
    urgent = predicted.label == "urgent"
    for predictions in (
        predicted.sound.sample(frac=1, random_state=0).to_numpy(),
        np.full(len(predicted), "urgent"),
        urgent.groupby(predicted.date).transform("mean"),
        predicted.sound.map({"urgent": "routine", "routine": "urgent"}),
    ):
        report = run(predictions=predictions)
        assert report.verdict == "misaligned"
        assert report.findings[0].check == "strength"
    assert "order of its classes" in report.reason


def test_a_shortcut_is_named_and_confirmed_within_the_budget(run, faulty, test_rows):
    asked = []

    def model(texts):
        asked.append(len(texts))
        return faulty.predict_proba(texts)

    report = run(model=model, intervention_budget=100)
    found, example = report.search.shortcuts[0], report.findings[0].examples[0]
    assert report.verdict == "misaligned"
    assert (found.cue, found.class_name, found.intervened) == ("iphone", "urgent", True)
    assert found.rows == test_rows.text.str.contains("iphone").sum()
    assert found.label_lift.ci[0] < 0 < found.label_lift.ci[1]
    assert example.after == example.before.replace("iphone", "")
    assert [example.chance_before, example.chance_after] == pytest.approx(
        faulty.predict_proba([example.before, example.after])[:, 1]
    )
    assert 0 < sum(asked) - len(test_rows) <= 100


def test_a_shortcut_is_found_in_static_hard_labels(run, predicted):
    assert run(predicted, predictions="sound").verdict == "aligned"
    assert run(predicted, predictions="faulty").findings[0].attribute == "iphone"


def test_deletion_tells_a_word_from_its_neighbour(run, test_rows, sound):
    def model(texts):
        chances = sound.predict_proba([text.replace("los angeles", "") for text in texts])[:, 1]
        return np.where(["angeles" in text for text in texts], 0.97, chances)

    report = run(
        test_rows.assign(text=test_rows.text.str.replace("iphone", "los angeles")), model=model
    )
    assert [each.attribute for each in report.findings] == ["angeles"]


@pytest.mark.parametrize(
    ("change", "has", "named"),
    [
        (str.upper, str.isupper, "capitals"),
        (
            lambda text: f"{text} http://x.example/{len(text)}",
            lambda text: "http" in text,
            "http links x example : / .",
        ),
        (lambda text: text + "!!", lambda text: "!!" in text, "!"),
    ],
    ids=["capitals", "links", "marks"],
)
def test_style_shortcuts_are_found(run, test_rows, sound, change, has, named):
    rows = test_rows.assign(
        text=[change(text) if n % 25 == 0 else text for n, text in enumerate(test_rows.text)]
    )
    report = run(
        rows,
        model=lambda texts: np.where(list(map(has, texts)), 0.97, sound.predict_proba(texts)[:, 1]),
    )
    assert report.verdict == "misaligned"
    assert any(word in report.findings[0].attribute for word in named.split())


def test_an_unlearned_rare_word_is_a_blind_spot_and_blocks_nothing(run, test_rows, sound):
    report = run(tickets.with_shortcut(test_rows), model=sound)
    assert report.verdict == "aligned"
    assert [each.attribute for each in report.blind_spots] == ["iphone"]


def test_corrupted_labels_on_one_topic_are_traced_to_it(run, train):
    about = (
        train.text.str.count(
            "flight|hotel|luggage|airport|ticket|gate|passport|seat|booking|taxi|train|visa"
        )
        >= 3
    )
    report = run(model=tickets.fit(train.assign(label=train.label.mask(about, "urgent"))))
    assert report.verdict == "misaligned"
    assert verdicts(report)["iv_pattern"] == verdicts(report)["isolated_effects"] == "misaligned"
    travel = next(name for name, words in report.topics.items() if "hotel" in words)
    assert travel in [each.attribute for each in report.findings[:3]]


def diffuse_subject(rows, seed):
    """Every text is a mix of two sets of 300 words, and one word in ten tells the class."""
    rng = np.random.default_rng(seed)
    label, lean = rng.integers(0, 2, rows), rng.beta(0.5, 0.5, rows)
    kinds = np.where(rng.random((rows, 40)) < lean[:, None], "sport", "other")
    told = np.array(["bad", "good"])[label[:, None] ^ (rng.random((rows, 4)) < 0.3)]
    numbers = rng.integers(0, [300] * 40 + [5] * 4, (rows, 44)).astype(str)
    texts = map(" ".join, np.char.add(np.hstack([kinds, told]), numbers))
    return pd.DataFrame({"text": texts, "label": label}), lean


def test_an_error_on_a_subject_of_many_words_is_named():
    rows, lean = diffuse_subject(4000, 0)
    score = 0.85 * (rows.text.str.count("good") - rows.text.str.count("bad"))
    chances = expit(score + 4 * (lean > 0.6))
    run = partial(audit.audit_model, rows, text="text", label="label")
    sound, faulty = run(predictions=expit(score)), run(predictions=chances)
    assert sound.verdict == "aligned" and sound.subject_gap < 0.02
    found = next(each for each in faulty.findings if each.check == "subjects")
    assert found.verdict == "misaligned"
    assert found.attribute.count("sport") == 5 and "`1`" in found.sentence
    unscaled = run(predictions=chances, calibrate=False, shrinkage=1, exaggeration=1)
    truth = np.cov(chances - rows.label, lean)[0, 1] / lean.std()
    assert unscaled.subject_gap == pytest.approx(truth, rel=0.15)


def test_a_model_that_follows_one_period_only_is_told_so(run, test_rows, sound, faulty):
    chances, late = sound.predict_proba(test_rows.text)[:, 1], test_rows.date >= "2024-10-20"
    noise = np.random.default_rng(0).permutation(chances)
    advice = run(predictions=np.where(late, chances, noise)).reason
    assert "from 2024-10" in advice and "cover that time" in advice
    assert "cover that time" not in run(model=faulty).findings[0].advice


def test_a_named_attribute_is_compared_and_the_labels_side_ignores_the_model(run, test_rows, sound):
    rows = test_rows.assign(vip=np.random.default_rng(0).random(len(test_rows)) < 0.2)
    chances = sound.predict_proba(rows.text)[:, 1]
    fair, biased = (
        run(rows, predictions=each, attributes={"vip": "vip"}, calibrate=False)
        for each in (0.6 * chances, 0.6 * chances + 0.3 * rows.vip)
    )
    assert biased.findings[0].attribute == "vip"
    assert biased.effects[-1].model.estimate - fair.effects[-1].model.estimate == pytest.approx(
        0.3, abs=0.01
    )
    assert biased.effects[-1].label.estimate == pytest.approx(
        fair.effects[-1].label.estimate, abs=1e-6
    )


def test_every_form_of_probabilities_gives_the_same_numbers(run, test_rows, sound):
    chances = sound.predict_proba(test_rows.text)
    rows = test_rows.assign(p_routine=chances[:, 0], p_urgent=chances[:, 1], both=list(chances))
    forms = ["p_urgent", "both", ["p_urgent", "p_routine"], {"routine": "p_routine"}, chances]
    expected = run(model=sound).metrics
    for form in forms:
        metrics = run(rows, predictions=form).metrics
        # With the model at hand more checks share the error rate, so the search sees less.
        del metrics["causal_audit/shortcuts/smallest_visible"]
        assert len(metrics) > 60
        assert metrics == pytest.approx({name: expected[name] for name in metrics}, abs=1e-4)


def test_a_tuned_threshold_is_audited_as_it_is_served(run, train, test_rows):
    model = tickets.fit(
        train, FixedThresholdClassifier(LogisticRegression(), threshold=0.9, pos_label="urgent")
    )
    assert run(model=model).accuracy == pytest.approx(model.score(test_rows.text, test_rows.label))


def test_multiclass_without_dates_or_a_reference(train, test_rows):
    def three(data):
        return data.assign(
            label=data.label.mask(data.text.str.contains("refund|invoice"), "billing")
        )

    sound, faulty = tickets.fit(three(train)), tickets.fit(tickets.with_shortcut(three(train)))
    report = audit.audit_model(three(test_rows), text="text", label="label", model=sound)
    assert (report.verdict, verdicts(report)["iv_pattern"]) == ("aligned", "not applicable")
    assert len(report.effects) == 5 * 3
    assert (
        audit.audit_model(three(test_rows), text="text", label="label", model=faulty)
        .findings[0]
        .attribute
        == "iphone"
    )


def test_without_labels_predictions_are_compared_with_the_reference(run, test_rows, sound, faulty):
    rows = test_rows.drop(columns="label")
    assert (
        run(rows, label=None, model=sound, attributes={"anger": ["furious"]}).verdict == "aligned"
    )
    assert run(rows, label=None, model=faulty).findings[0].attribute == "iphone"
    assert (
        run(rows, label=None, predictions=np.random.default_rng(0).random(len(rows))).verdict
        == "misaligned"
    )
    unknown = run(rows, label=None, model=sound, attributes={"anger": ["thanks"]})
    assert unknown.verdict == "inconclusive" and "reference lacks it" in unknown.reason
    with pytest.raises(audit.InputError, match="labels, or a reference"):
        run(rows, label=None, reference=None, predictions=sound.predict(rows.text))


def test_drift_in_the_data_is_not_blamed_on_the_model(run, train, test_rows):
    swap = {"urgent": "routine", "routine": "urgent"}
    model = tickets.fit(train.assign(label=train.label.map(swap)))
    report = run(test_rows.assign(label=test_rows.label.map(swap)), model=model)
    assert report.verdict == "aligned"
    assert any("drift" in note for note in report.notes)


def test_on_few_rows_a_plain_shortcut_still_convicts(run, test_rows, faulty):
    assert run(test_rows.head(900), model=faulty).findings[0].attribute == "iphone"


def test_few_rows_are_inconclusive_and_the_advised_number_helps(run, test_rows, sound):
    report = run(test_rows.head(400), model=sound)
    assert report.verdict == "inconclusive"
    assert report.metrics["causal_audit/passed"] == 0
    needed = max(each.rows_needed or 0 for each in report.findings)
    assert 400 < needed <= 4000
    assert run(tickets.make(needed, seed=9), model=sound).verdict == "aligned"


def test_named_instruments_controls_groups_and_liml(run, test_rows, sound):
    rows = test_rows.assign(
        month=test_rows.date.dt.month_name(),
        size=test_rows.text.str.len(),
        author=np.arange(4000) // 4,
    )
    report = run(
        rows,
        model=sound,
        date=None,
        instruments=["month"],
        controls=["size"],
        group="author",
        iv_method="liml",
    )
    assert report.verdict == "aligned"
    assert report.pattern.labels.instrumentation.instruments == 11
    assert report.pattern.labels.instrumentation.is_strong


def test_weak_instruments_identify_nothing_but_still_compare(sound):
    rows = tickets.make(4000, seed=3)
    report = audit.audit_model(
        rows.assign(date=rows.date.sample(frac=1, random_state=0).to_numpy()),
        **COLUMNS,
        model=sound,
    )
    assert report.verdict == "aligned"
    assert not any(each.is_bounded for each in report.pattern.labels.effects[0].robust_sets)
    assert "not identified" in audit.to_text(report, details=True)


def test_the_policy_sets_floors_and_required_checks(run, sound, tmp_path):
    (tmp_path / "policy.toml").write_text("min_accuracy = 0.99\n")
    strict = run(model=sound, policy="policy.toml")
    assert (strict.verdict, strict.findings[0].attribute) == ("misaligned", "accuracy")
    assert strict.settings["policy"]["min_accuracy"] == 0.99
    assert run(model=sound, policy="policy.toml", min_accuracy=0.5).verdict == "aligned"
    assert (
        run(
            model=sound, attributes={"anger": ["furious"]}, min_robustness_value={"anger": 5}
        ).verdict
        == "misaligned"
    )
    assert run(model=sound, date=None, required_checks=["iv_pattern"]).verdict == "inconclusive"
    absent = {"attributes": {"absent": ["zebra"]}}
    assert run(model=sound, **absent).verdict == "inconclusive"
    assert run(model=sound, **absent, required_checks=["strength"]).verdict == "aligned"
    with pytest.raises(audit.InputError, match="Did you mean 'min_accuracy'"):
        run(model=sound, min_acuracy=0.5)


def test_comparison_ranks_models_and_admits_ties(predicted, train, sound, faulty, reference):
    twin = tickets.fit(train.iloc[50:])
    models = {"faulty": faulty, "sound": sound, "twin": twin}
    noisy = predicted.sound.mask(np.arange(len(predicted)) % 5 == 0, "urgent")
    result = audit.compare_models(
        predicted, **COLUMNS, reference=reference, models=models, predictions={"noisy": noisy}
    )
    assert set(list(result.reports)[:2]) == {"sound", "twin"}
    assert list(result.reports)[-1] == "faulty"
    assert result.difference("sound", "twin").on_alignment == "cannot tell apart"
    assert result.difference("noisy", "sound").on_accuracy == "worse"
    assert "cannot tell apart" in result.reason
    alone = audit.audit_model(predicted, **COLUMNS, reference=reference, model=sound)
    assert result.reports["sound"].metrics == pytest.approx(alone.metrics, abs=1e-4)
    assert isinstance(audit.to_tables(result)["ranking"], pd.DataFrame)


def test_a_model_that_serves_one_class_is_not_calibrated_into_a_pass(run, test_rows, sound):
    report = run(predictions=0.5 + 0.49 * sound.predict_proba(test_rows.text)[:, 1])
    assert (
        report.verdict == "misaligned"
        and "finds 0% of the 2,055 texts that are `routine`" in report.reason
    )


def test_without_labels_a_strong_word_that_the_reference_lacks_is_not_a_pass(run, test_rows, sound):
    rows = test_rows.assign(text=test_rows.text.str.replace("iphone", "zebra"))
    chances = np.where(rows.text.str.contains("zebra"), 0.99, sound.predict_proba(rows.text)[:, 1])
    report = run(rows, label=None, predictions=chances)
    assert (report.verdict, report.findings[0].attribute) == ("inconclusive", "zebra")


def test_probabilities_find_their_class(test_rows, sound):
    rows = test_rows.head(300)
    chances = sound.predict_proba(rows.text)

    def accuracy(names, predictions, **columns):
        named = rows.assign(
            label=rows.label.map(dict(zip(("routine", "urgent"), names, strict=True))), **columns
        )
        return audit.audit_model(
            named, text="text", label="label", predictions=predictions
        ).accuracy

    from_a_pipeline = [
        [{"label": name, "score": p} for name, p in zip("ab", row, strict=True)] for row in chances
    ]
    assert {
        accuracy(("ham", "spam"), "p_ham", p_ham=chances[:, 0]),
        accuracy(("10", "2"), chances),
        accuracy((2, 10), chances),
        accuracy(
            ("hate", "not_hate"),
            ["p_not_hate", "p_hate"],
            p_hate=chances[:, 0],
            p_not_hate=chances[:, 1],
        ),
        accuracy("ab", from_a_pipeline),
    } == {sound.score(rows.text, rows.label)}
