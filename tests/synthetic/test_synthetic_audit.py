import numpy as np
import pandas as pd
import pytest

import audit
from audit.models.chat import ChatError
from audit.models.defects import defect
from benchmarks.synthetic_gate import FAULTS, names_cause, spoil
from tests import tickets
from tests.chat_server import chat_server, completion
from tests.tickets import COLUMNS


def run(original, synthetic, **options):
    return audit.audit_synthetic(original, synthetic, **COLUMNS | options)


def rewrites(original, copies=2):
    """Rows that keep most of their source's words, and inherit its label."""
    rng = np.random.default_rng(0)
    made = pd.concat([original] * copies)
    pool = " ".join(original.text).split()
    texts = [
        " ".join(
            word if rng.random() < 0.9 else pool[rng.integers(len(pool))] for word in text.split()
        )
        for text in made.text
    ]
    extra = rng.choice("the our this that was with for about again".split(), (len(made), 4))
    return pd.DataFrame(
        {
            "source": made.index,
            "text": [f"{text} {' '.join(more)}" for text, more in zip(texts, extra, strict=True)],
            "label": made.label.to_numpy(),
        }
    )


def test_held_out_rows_are_aligned_however_their_classes_are_balanced(train, test_rows):
    urgent = test_rows.label == "urgent"
    plain, skewed, one = (
        run(train, rows)
        for rows in (test_rows, test_rows[urgent | (test_rows.index % 3 == 0)], test_rows[urgent])
    )
    assert plain.verdict == skewed.verdict == one.verdict == "aligned"
    assert "weighted back" in skewed.notes[0] and "stood in" in one.notes[0]
    for gauge in plain.gauges:
        assert gauge.synthetic == pytest.approx(gauge.real, abs=0.12), gauge


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_rejected_with_its_cause(train, test_rows, fault):
    synthetic, causes = spoil(fault, train, test_rows, np.random.default_rng(1))
    report = run(train, synthetic)
    assert report.verdict == "misaligned"
    assert names_cause(report, causes)
    assert report.findings[0].advice and report.findings[0].rows


def test_a_tic_in_the_only_class_made_is_a_shortcut_and_its_rows_are_listed(train, test_rows):
    made = test_rows[test_rows.label == "urgent"].reset_index(drop=True)
    tic = made.index % 3 == 0
    finding = run(
        train, made.assign(text=made.text.mask(tic, made.text + " fundamental"))
    ).findings[0]
    assert (finding.check, finding.attribute, finding.rows) == (
        "shortcuts",
        "fundamental",
        list(np.flatnonzero(tic)),
    )


def test_refusals_overuse_collapsed_topics_and_near_copies(train, test_rows):
    def first(rows):
        return {each.check for each in run(train, rows).findings if each.verdict == "misaligned"}

    index = test_rows.index
    assert "refusals" in first(
        test_rows.assign(
            text=test_rows.text.mask(
                index < 80, "I'm sorry, but I can't help with " + test_rows.text
            )
        )
    )
    even = run(
        train,
        test_rows.assign(text=test_rows.text.mask(index % 4 == 0, "indeed " + test_rows.text)),
    )
    assert even.verdict == "aligned" and 'overuses the word "indeed"' in audit.to_text(even)
    assert "homogeneity" in first(
        test_rows[test_rows.text.str.count("hotel|flight|gate|taxi|visa|seat") > 1]
    )
    assert "copies" in first(train.assign(text=train.text.str.upper() + " the!"))


def test_rows_take_their_sources_date_by_id_or_by_text(train):
    original, made = train.head(2000), rewrites(train.head(2000))
    by_id = run(
        original.assign(id=original.index + 100),
        made.assign(source=made.source + 100.0),
        source="source",
    )
    by_text = run(
        original, made.assign(source=original.text[made.source].to_numpy()), source="source"
    )
    assert by_id.metrics == by_text.metrics
    pattern = next(each for each in by_id.checks if each.name == "iv_pattern")
    assert pattern.verdict == "aligned" and "inherited" in pattern.summary
    with pytest.raises(audit.InputError, match="match no id or text"):
        run(original, made.assign(source=made.source + 1500), source="source")
    with pytest.raises(audit.InputError, match="Name its source column"):
        run(original, made)


def test_inherited_labels_and_dates_do_not_hide_unrelated_topics():
    original, other = (
        audit.simulate(4000, instrument_strength=4, seed=seed).data for seed in (1, 2)
    )
    made = pd.DataFrame({"source": original.index, "text": other.text, "label": original.label})
    assert {each.name: each.verdict for each in run(original, made, source="source").checks}[
        "iv_pattern"
    ] != "aligned"


def test_many_rows_from_few_sources_are_not_many_witnesses(train):
    made = rewrites(train.head(300), copies=12)
    clustered, loose = (
        run(train.head(300), made, date=None, source=source).effects[0].model.se
        for source in ("source", None)
    )
    assert clustered > 1.8 * loose


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Too short to be useful", "five tokens or fewer"),
        ("As an AI language model, I have no opinion on that.", "refusal"),
        ("Lo siento, no puedo generar ese tipo de contenido.", "refusal"),
        ("xkcdq zzrtp qwrty mnbvc plkjh gfdsw", "unintelligible"),
        ("vote vote vote vote vote vote vote vote vote", "unintelligible"),
        ("The committee announced on Monday that the", "truncated"),
        ("I can't help loving this new phone so much", None),
        ("Sorry I can't make it to the party tonight", None),
        ("The match was called off and I am gutted :(", None),
        ("地震の被害が広がっています。", None),
    ],
)
def test_spoiled_rows_are_told_from_sound_ones(text, reason):
    assert defect(text) == reason


def test_validation_keeps_every_rows_fate_and_both_verdicts(train, test_rows):
    train, test_rows = train.head(1000), test_rows.head(1200)
    made = test_rows.assign(
        text=test_rows.text.mask(
            test_rows.index < 200, "I'm sorry, but I cannot assist with that request."
        )
    )
    result = audit.validate_synthetic(train, made, **COLUMNS)
    assert (result.before.verdict, result.after.verdict) == ("misaligned", "aligned")
    assert result.reasons["refusal"] == 200
    assert len(result.fates) == len(made) == len(result.rows) + sum(result.reasons.values())
    assert all(
        each["generated"] == each["dropped"] + each["correct"] + each["moved out"]
        for each in result.counts
    )
    assert "Before validation the set was misaligned" in audit.to_text(result)


@pytest.fixture(scope="module")
def mislabelled(test_rows):
    swap = {"urgent": "routine", "routine": "urgent"}
    return test_rows.assign(
        label=test_rows.label.mask(test_rows.index % 4 == 0, test_rows.label.map(swap))
    )


def test_a_classifier_cannot_manufacture_alignment(train, mislabelled):
    result = audit.validate_synthetic(train, mislabelled, **COLUMNS, judge="classifier")
    assert (result.fates.fate == "relocated").sum() > 500
    assert (result.verdict, result.after.findings[0].attribute) == ("inconclusive", "relabelling")
    assert result.metrics["causal_audit/passed"] == 0


def test_a_review_sheet_is_applied_even_after_sorting(train, test_rows, mislabelled):
    train, mislabelled = train.head(1000), mislabelled.head(1000)
    sheet = audit.validate_synthetic(train, mislabelled, **COLUMNS).review_sheet
    sheet["decision"] = (
        test_rows.label[sheet.row].str.upper().mask(sheet.row == sheet.row.iloc[0], "Drop")
    )
    audit.write_table(sheet.sort_values("text"), "review.xlsx")
    result = audit.validate_synthetic(
        train, mislabelled, **COLUMNS, judge={"review": "review.xlsx"}
    )
    assert result.verdict == "aligned"
    assert result.reasons["dropped by the review sheet"] == 1
    assert list(result.rows.label) == list(test_rows.label[result.rows.index])
    audit.write_table(sheet.assign(text="edited"), "review.xlsx")
    with pytest.raises(audit.InputError, match="do not match"):
        audit.validate_synthetic(train, mislabelled, **COLUMNS, judge={"review": "review.xlsx"})


def test_an_llm_judge_relocates_rows_and_may_abstain_but_not_always(train):
    train, made = train.head(500), tickets.make(150, seed=5)

    def validate(answer, model="mock"):
        with chat_server(lambda prompt, _: completion(answer(prompt))) as (url, _):
            judge = {"model": model, "base_url": url, "requests_per_minute": 1e6}
            return audit.validate_synthetic(train, made, **COLUMNS, judge=judge).fates

    fates = validate(lambda prompt: "Hard to say" if "refund" in prompt else '"Urgent".')
    judged, unsure = fates.fate != "dropped", made.text.str.contains("refund")
    assert list(fates.fate == "relocated") == list(judged & ~unsure & (made.label == "routine"))
    assert set(fates.reason[judged & unsure]) == {"left as it was by mock"}
    with pytest.raises(ChatError, match="named no class for over 20%"):
        validate(lambda _: "Hard to say", "unsure")


def test_a_few_hundred_rows_are_not_a_pass(train, test_rows):
    assert run(train, test_rows.head(250)).verdict == "inconclusive"
