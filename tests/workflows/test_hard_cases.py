"""Awkward data gets a right result or a message that names the cause, never an unearned pass."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import audit
from audit.text import segmenting
from tests import tickets
from tests.tickets import COLUMNS


def run(data, **options):
    report = audit.audit_model(data, **COLUMNS | {"predictions": "sound"} | options)
    assert report.census.rows + sum(report.census.left_out.values()) == len(data)
    assert np.isfinite(list(report.metrics.values())).all()
    assert audit.to_json(report) and audit.to_html(report)
    return report


def test_blank_texts_and_missing_labels_are_counted(predicted):
    index = predicted.index
    report = run(
        predicted.assign(
            text=predicted.text.mask(index < 20).mask(index == 30, " \n"),
            label=predicted.label.mask(index >= 3950, ""),
        )
    )
    assert report.verdict == "aligned"
    assert (report.census.left_out, report.census.unlabelled) == ({"blank text": 21}, 50)


def test_missing_dates_that_depend_on_the_class_stay_in_and_are_reported(predicted):
    undated = (predicted.label == "urgent") & (predicted.index % 4 == 0)
    report = run(predicted.assign(date=predicted.date.mask(undated)))
    assert (report.census.rows, report.census.undated) == (4000, undated.sum())
    assert any("depend on the class" in note for note in report.notes)
    assert report.verdict != "misaligned"


@pytest.mark.parametrize("date", ["2024-05-01", None])
def test_one_date_or_none_for_all_rows_is_not_a_pass(predicted, date):
    report = run(predicted.assign(date=date))
    assert (report.verdict, report.findings[0].attribute) == ("inconclusive", "date")


def test_one_date_for_half_the_rows_or_only_two_dates(predicted):
    half = run(
        predicted.assign(
            date=predicted.date.mask(predicted.index < 2000, pd.Timestamp("2024-05-01"))
        )
    )
    assert half.verdict == "aligned" and half.pattern.labels.instrumentation.instruments > 10
    two = run(predicted.assign(date=np.where(predicted.date.dt.month > 6, 2023, 2024)))
    assert two.verdict == "aligned" and two.pattern.labels.effects == []


def test_27_classes_some_with_ten_rows(predicted):
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.repeat(np.arange(20, 27), 10), rng.integers(0, 20, 3930)])
    data = predicted.assign(label=codes, text=predicted.text + [f" code{n}" for n in codes])
    guesses = np.where((rng.random(4000) < 0.1) | (codes >= 20), rng.integers(0, 20, 4000), codes)
    report = run(data, predictions=guesses)
    assert report.verdict == "aligned"
    assert len(audit.to_html(report)) < 2e6
    assert run(data, predictions=rng.permutation(guesses)).verdict == "misaligned"


def test_a_class_that_the_reference_lacks(predicted, reference):
    new = predicted.text.str.contains("refund")
    report = run(
        predicted.assign(
            label=predicted.label.mask(new, "billing"), sound=predicted.sound.mask(new, "billing")
        ),
        reference=reference,
    )
    assert report.verdict == "aligned"
    assert any("no class `billing`" in note for note in report.notes)


@pytest.mark.parametrize("repeats", [1, 80])
def test_50_texts_never_pass_however_often_they_repeat(predicted, repeats):
    assert (
        run(pd.concat([predicted.head(50)] * repeats), predictions="label").verdict
        == "inconclusive"
    )


def test_a_viral_text_changes_nothing(predicted):
    wrong = predicted[predicted.label != predicted.sound].head(1)
    report = run(pd.concat([predicted, *[wrong] * 5000]))
    assert report.verdict == "aligned"
    assert report.strength.estimate == pytest.approx(run(predicted).strength.estimate, abs=0.02)


def test_rows_from_the_references_own_data_are_pointed_out(train, predicted, sound, reference):
    assert (
        "in the reference's data"
        in run(train, predictions=None, model=sound, reference=reference).notes[0]
    )
    assert not any(
        "in the reference's data" in note for note in run(predicted, reference=reference).notes
    )


def test_a_reference_from_another_domain_is_not_a_pass(predicted, reference):
    report = run(
        predicted.assign(text=predicted.text.map(lambda text: text[::-1])), reference=reference
    )
    assert (report.verdict, report.findings[0].attribute) == ("inconclusive", "reference")


def test_a_reference_with_other_classes_is_refused(predicted, reference):
    with pytest.raises(audit.InputError, match="none of the reference's classes"):
        run(predicted.assign(label=predicted.label == "urgent"), reference=reference)


def test_half_an_emoji_and_weekly_periods(predicted):
    texts = pd.Series(["cut \ud83d", *predicted.text[1:]], dtype=object)
    assert (
        run(predicted.assign(text=texts, date=predicted.date.dt.to_period("W"))).verdict
        == "aligned"
    )


def test_thai_is_segmented(test_rows, train):
    thai = "โทรศัพท์ โรงแรม อาหาร หนังสือ ตำรวจ ภูเขา ทะเล กาแฟ สุนัข มะม่วง ดนตรี กีฬา".split()

    def written(data):
        rng = np.random.default_rng(len(data))
        words = [rng.choice(thai[1:], 3).tolist() for _ in data.text]
        marked = zip(data.text, words, strict=True)
        runs = [
            own[0] + thai[0] * text.endswith("iphone") + own[1] + own[2] for text, own in marked
        ]
        return data.assign(text=data.text.str.removesuffix(" iphone") + " " + runs)

    model = tickets.fit(
        tickets.with_shortcut(written(train), thai[0]), token_pattern="|".join([*thai, "[a-z]+"])
    )
    found = audit.audit_model(written(test_rows), **COLUMNS, model=model).findings[0]
    assert found.attribute == thai[0] and len(found.examples[0].before) - len(
        found.examples[0].after
    ) == len(thai[0])


def test_chinese_works_and_thai_asks_for_the_segmenter(predicted, monkeypatch):
    monkeypatch.setattr(segmenting, "HAS_SEGMENTER", False)
    words = sorted({word for text in predicted.text for word in text.split()})

    def written(spell):
        spelling = dict(zip(words, map(spell, range(len(words))), strict=True))
        return predicted.assign(
            text=["".join(map(spelling.get, text.split())) for text in predicted.text]
        )

    chinese = written(lambda n: chr(0x8000 + 7 * n))
    assert run(chinese).verdict == "aligned"
    assert (
        chr(0x8000 + 7 * words.index("iphone"))
        == run(chinese, predictions="faulty").findings[0].attribute
    )
    with pytest.raises(audit.InputError, match="Thai"):
        run(written(lambda n: chr(0xE01 + n % 40) + chr(0xE01 + n // 40)))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": "urgent"}, {}, "two classes are needed"),
        ({"label": None}, {}, "4,000 have a missing label"),
        ({"label": np.arange(4000)}, {}, "limit is 200 classes"),
        ({"text": "the same"}, {}, "too few"),
        ({"text": ["x" * 1_000_001, *"a" * 3999]}, {}, "limit is 1,000,000"),
        ({"sound": [np.nan, *[0.5] * 3999]}, {}, "1 predictions are missing"),
        ({"sound": "maybe"}, {}, "match no class: 'maybe'"),
        ({}, {"predictions": np.zeros(5)}, "5 predictions for 4,000 rows"),
        ({}, {"predictions": np.full((4000, 2), 3.0)}, "logits"),
        (
            {},
            {"predictions": None, "model": lambda texts: ["urgent"]},
            "1 predictions for 7 rows",
        ),
        ({}, {"predictions": None}, "either predictions or a model"),
        ({}, {"date": "dte"}, "Did you mean 'date'"),
        ({"label": ["third", *["a", "b"] * 1999, "a"], "sound": 0.5}, {}, "exactly two classes"),
        ({}, {"topics": 1}, "Option 'topics'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_input_names_the_cause(predicted, change, options, message):
    with pytest.raises(audit.InputError, match=message):
        run(predicted.assign(**change), **options)


@settings(derandomize=True, deadline=None, max_examples=4)
@given(
    st.sampled_from(["sound", "faulty"]),
    st.integers(0, 1000),
    st.sampled_from([(True, False), (7, 3), ("ñ", "A")]),
    st.integers(-20_000, 20_000),
    st.sampled_from([0.5, 1, 86_400]),
)
def test_row_order_label_names_and_the_dates_scale_change_nothing(
    predicted, model, order, names, shift, scale
):
    rows, renamed = predicted.head(2500), dict(zip(("routine", "urgent"), names, strict=True))
    other = rows.sample(frac=1, random_state=order)
    other = other.assign(
        label=other.label.map(renamed),
        p=other[model].map(renamed),
        date=(other.date.dt.day_of_year + shift) * scale,
    )
    first, second = (
        audit.audit_model(rows, **COLUMNS, predictions=model),
        audit.audit_model(other, **COLUMNS, predictions="p"),
    )
    assert first.verdict == second.verdict
    assert [each.attribute for each in first.findings] == [
        each.attribute for each in second.findings
    ]
    for name in ("strength", "iv/gap", "effect/topic_1/model_robustness_value"):
        assert first.metrics[f"causal_audit/{name}"] == pytest.approx(
            second.metrics[f"causal_audit/{name}"], abs=1e-3
        )


@pytest.mark.in_full
def test_the_same_input_and_seed_give_the_same_numbers(sound):
    first, second = (
        audit.audit_model(tickets.make(1500, seed=7), **COLUMNS, model=sound, seed=3)
        for _ in range(2)
    )
    assert audit.to_json(first) == audit.to_json(second)
