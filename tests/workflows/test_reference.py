import json
import os
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import audit
from audit.core.storage import plain
from audit.data.simulate import TOPIC_WORDS
from tests.tickets import COLUMNS


def test_the_codebook_recovers_the_simulated_topics_and_their_order_of_effects():
    world = audit.simulate(20_000, instrument_strength=2.5, seed=4)
    reference = audit.fit_reference(world.data, **COLUMNS)
    truths = [set(words.split()) for words in TOPIC_WORDS.values()]
    matched = [
        next(n for n, truth in enumerate(truths) if set(words[:10]) <= truth)
        for words in reference.codebook.keywords
    ]
    assert sorted(matched) == list(range(5))
    estimate = reference.pattern.effects[0].estimate
    assert estimate.sum() == pytest.approx(0, abs=1e-9)
    assert np.corrcoef(estimate, world.topic_effects[matched])[0, 1] > 0.97


def test_a_saved_reference_gives_the_same_audit_and_holds_no_text(reference, predicted, train):
    reference.save("saved")
    assert os.listdir("saved") == ["reference.json"]
    assert plain(audit.Reference.load("saved")) == plain(reference)
    first, second = (
        audit.audit_model(predicted, **COLUMNS, predictions="sound", reference=each)
        for each in (reference, "saved")
    )
    assert first.metrics == second.metrics
    content = Path("saved/reference.json").read_text()
    assert not any(text in content for text in train.text.head(200))


def test_it_saves_to_and_loads_from_an_artifact_uri(reference, store):
    with mlflow.start_run() as run:
        uri = f"runs:/{run.info.run_id}/reference"
        reference.save(uri)
    assert plain(audit.Reference.load(uri)) == plain(reference)
    with pytest.raises(audit.InputError, match="Cannot fetch"):
        audit.Reference.load(uri + "s")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-200], "damaged"),
        (lambda content: content.replace("urgent", "urgant", 1), "damaged"),
        (lambda content: "[]", "damaged"),
        (lambda content: json.dumps({"version": 2}), "version 2.*Upgrade"),
    ],
)
def test_a_damaged_or_newer_reference_is_refused(reference, damage, message):
    reference.save("saved")
    path = Path("saved/reference.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(audit.InputError, match=message):
        audit.Reference.load("saved")


@pytest.mark.parametrize("accident", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(reference, monkeypatch, accident):
    reference.save("saved")

    def half_written(path, content, **_):
        path.write_bytes(content[:100].encode())
        raise accident

    monkeypatch.setattr(Path, "write_text", half_written)
    with pytest.raises(type(accident)):
        reference.save("saved")
    assert os.listdir("saved") == ["reference.json"]
    assert audit.Reference.load("saved").classes == reference.classes


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def test_format_1_opens_whole():
    path = Path(__file__).parents[1] / "formats" / "reference-1.json"
    reference, stored = audit.Reference.load(path), json.loads(path.read_text())["reference"]
    assert dict(leaves(stored)).items() <= dict(leaves(plain(reference))).items()
    data = audit.simulate(600, seed=2).data
    assert audit.audit_model(
        data.drop(columns="label"),
        text="text",
        date="date",
        predictions=data.label,
        reference=reference,
    ).pattern


def test_spanish_stop_words_make_no_topic():
    rng = np.random.default_rng(0)
    themes = [
        ["elecciones", "votación", "candidato", "urnas"],
        ["constitución", "asamblea", "reforma", "artículo"],
    ]
    small = "para pero como porque cuando también entre sobre está desde hasta donde".split()
    texts = [" ".join([*rng.choice(themes[n % 2], 2), *rng.choice(small, 3)]) for n in range(400)]
    reference = audit.fit_reference(
        pd.DataFrame({"t": texts, "y": np.arange(400) % 2}), text="t", label="y", topics=2
    )
    assert sorted(map(sorted, reference.codebook.keywords)) == sorted(map(sorted, themes))
