"""The audit measures the model as it is now, whatever a cache holds or a service does."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import audit
from audit.models.consistency import ChangeMonitor, select_monitored_rows
from audit.text.rows import Predictions

COLUMNS = {"text": "text", "label": "label", "topics": 2}
CACHED = {"prediction_cache": "cache", "intervention_budget": 0}
FORMATS = Path(__file__).parents[1] / "formats"


class Service(audit.FrameModel):
    """A model with a fixed identity, whose predictions come from a replaceable function."""

    def __init__(self, backend):
        super().__init__(self.call, ["text"], identity="service")
        self.backend = backend
        self.texts = []

    def call(self, frame):
        self.texts += list(frame.text)
        return self.backend(list(frame.text))


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows[["text", "label"]].head(400)


def flip_some(model, divisor):
    """Return a backend that predicts the other class for one text in `divisor`."""

    def predict(texts):
        is_flipped = np.array([sum(text.encode()) % divisor == 0 for text in texts])
        is_urgent = model.predict(texts) == "urgent"
        return np.where(is_urgent != is_flipped, "urgent", "routine")

    return predict


def test_predictions_that_contradict_the_cache_invalidate_it(rows, sound):
    audit.audit_model(rows, **COLUMNS, **CACHED, model=Service(sound.predict))
    changed_backend = flip_some(sound, 9)
    expected = np.mean(changed_backend(rows.text) == rows.label)
    assert expected < sound.score(rows.text, rows.label) - 0.03
    services = [Service(changed_backend), Service(changed_backend)]
    for service in services:
        report = audit.audit_model(rows, **COLUMNS, **CACHED, model=service)
        assert report.accuracy == pytest.approx(expected)
    assert set(services[0].texts) == set(rows.text)
    assert len(services[1].texts) == 148


def test_a_model_that_samples_keeps_its_cache(rows, sound):
    rng = np.random.default_rng(0)

    def sample(texts):
        is_urgent = rng.random(len(texts)) < sound.predict_proba(texts)[:, 1]
        return np.where(is_urgent, "urgent", "routine")

    audit.audit_model(rows, **COLUMNS, **CACHED, model=Service(sample))
    service = Service(sample)
    audit.audit_model(rows, **COLUMNS, **CACHED, model=service)
    assert len(set(service.texts)) == 148


def fail_on(backend, failing_texts, failure):
    def predict(texts):
        outputs = pd.Series(backend(texts))
        return outputs.mask(pd.Series(texts).isin(failing_texts), failure).tolist()

    return predict


@pytest.mark.parametrize("failure", [np.nan, "Error: rate limit exceeded"])
def test_a_failed_prediction_is_not_stored(rows, sound, failure):
    is_label = isinstance(failure, str)
    backend = sound.predict if is_label else lambda texts: sound.predict_proba(texts)[:, 1]
    failing = Service(fail_on(backend, rows.text[:60], failure))
    if is_label:
        assert audit.audit_model(rows, **COLUMNS, **CACHED, model=failing).abstentions == 60
    else:
        with pytest.raises(audit.InputError, match="NaN"):
            audit.audit_model(rows, **COLUMNS, **CACHED, model=failing)
    report = audit.audit_model(rows, **COLUMNS, **CACHED, model=Service(backend))
    assert report.abstentions == 0
    assert report.accuracy == pytest.approx(sound.score(rows.text, rows.label))
    assert b"rate limit" not in next(Path("cache").iterdir()).read_bytes()


def make_numbered_rows():
    """The rows behind tests/formats/predictions-v1.sqlite."""
    words = itertools.cycle(["refund late broken", "thanks fine update", "crash down slow"])
    texts = [f"ticket {index} says {next(words)}" for index in range(300)]
    return pd.DataFrame({"text": texts, "label": predict_by_keyword(texts)})


def predict_by_keyword(texts):
    return ["routine" if "thanks" in text else "urgent" for text in texts]


def test_a_cache_from_version_0_3_0_is_used_without_its_failures():
    rows = make_numbered_rows()
    Path("cache").mkdir()
    shutil.copy(FORMATS / "predictions-v1.sqlite", "cache")
    service = Service(predict_by_keyword)
    report = audit.audit_model(rows, **COLUMNS, **CACHED, model=service)
    assert report.accuracy == 1
    # The stored output for each of the first 20 rows is an error message.
    assert set(rows.text[:20]) <= set(service.texts)
    assert len(service.texts) <= 148 + 20


@pytest.mark.parametrize("fallback", [0.5, "routine"])
@pytest.mark.parametrize("duration", ["from then on", "for one call"])
def test_a_service_that_falls_back_during_the_experiments_stops_the_audit(
    rows, faulty, fallback, duration
):
    original_texts = set(rows.text)
    perturbed_calls = []

    def backend(texts):
        is_perturbed = not original_texts.issuperset(texts)
        if is_perturbed or perturbed_calls:
            perturbed_calls.append(texts)
        if len(perturbed_calls) == 1 or (perturbed_calls and duration == "from then on"):
            return [fallback] * len(texts)
        return faulty.predict_proba(texts)[:, 1] if fallback == 0.5 else faulty.predict(texts)

    options = {"must_not_matter": [{"device": ["iphone"]}], "prediction_cache": "cache"}
    with pytest.raises(audit.InputError, match="The model changed during the audit"):
        audit.audit_model(rows, **COLUMNS, model=Service(backend), **options)
    recovered = Service(faulty.predict)
    audit.audit_model(rows, **COLUMNS, **CACHED, model=recovered)
    assert set(recovered.texts) == original_texts


def test_canaries_stay_within_the_budget(rows, faulty):
    service = Service(faulty.predict_proba)
    options = {"must_not_matter": [{"device": ["iphone", "refund"]}], "intervention_budget": 400}
    report = audit.audit_model(rows, **COLUMNS, model=service, **options)
    assert 250 < len(service.texts) - len(rows) == report.extra_predictions <= 400


@pytest.mark.parametrize("fallback", [0.5, "routine"])
def test_a_gateway_that_answers_only_known_texts_stops_the_audit(rows, faulty, fallback):
    def backend(texts):
        outputs = faulty.predict_proba(texts)[:, 1] if fallback == 0.5 else faulty.predict(texts)
        return np.where(np.isin(texts, rows.text), outputs, fallback)

    options = {"must_not_matter": [{"device": ["iphone"]}]}
    with pytest.raises(audit.InputError, match="The model changed during the audit"):
        audit.audit_model(rows, **COLUMNS, model=backend, **options)


def test_an_outage_late_in_the_first_pass_stops_the_audit(rows, sound):
    counter = itertools.count()

    def backend(texts):
        is_down = [250 < next(counter) < 350 for _ in texts]
        return np.where(is_down, 0.5, sound.predict_proba(texts)[:, 1])

    with pytest.raises(audit.InputError, match="The model changed during the audit"):
        audit.audit_model(rows, **COLUMNS, model=backend)


NOISY_MODELS = {
    "sampling": lambda logits, rng: rng.random(len(logits)) < expit(logits),
    "sampling a rare class": lambda logits, rng: rng.random(len(logits)) < expit(3 * logits - 16),
    "dropout": lambda logits, rng: expit(logits + rng.normal(0, 0.5, len(logits))),
    "replicas": lambda logits, rng: expit(logits + rng.choice([-0.1, 0.1])),
}


@pytest.mark.parametrize("name", NOISY_MODELS)
def test_noise_is_rarely_mistaken_for_a_change(name):
    rng = np.random.default_rng(0)

    def predict(frame):
        return pd.DataFrame({"score": NOISY_MODELS[name](frame.logit.to_numpy(), rng)}, dtype=float)

    def decode(outputs):
        raw = np.column_stack([1 - outputs.score, outputs.score])
        return Predictions(raw, raw, raw.argmax(axis=1))

    stop_count = 0
    for _ in range(50):
        frame = pd.DataFrame({"logit": rng.normal(0, 2.5, 1000)})
        outputs = predict(frame)
        original = decode(outputs)
        monitored = select_monitored_rows(original.served)
        monitor = ChangeMonitor(
            frame=frame.iloc[monitored],
            original=original.take(monitored),
            original_outputs=outputs.to_numpy()[monitored],
            predict=predict,
            decode=decode,
            clear_cache=lambda: None,
            append_spaces=lambda frame, count: frame,
        )
        try:
            monitor.repeat()
            for _ in range(5):
                monitor.predict_with_canaries(frame.head(50))
        except audit.InputError:
            stop_count += 1
    assert stop_count <= 1
