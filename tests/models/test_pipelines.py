"""Hugging Face pipelines of each architecture are audited as they would be served."""

import json
import re

import mlflow
import numpy as np
import pytest
from mlflow.models import infer_signature

import audit
import mlflow_plugin
from tests.models import forms

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

OPTIONS = {"text": "text", "label": "label", "topics": 2, "intervention_budget": 0}
POSITION_COUNT = 98
TEMPLATE = "furious about the {} refund"


@pytest.fixture(scope="module")
def rows(test_rows):
    return test_rows[["text", "label"]].head(60)


@pytest.fixture(scope="module")
def long_rows(rows):
    return rows.assign(text=rows.text.mask(rows.index == 17, "refund " * 96))


def create_pipeline(rows, architecture, task="text-classification", tokenizer=None, **settings):
    """Return an untrained pipeline. Its weights are large, so that its scores vary."""
    torch.manual_seed(0)
    tokenizer = tokenizer or forms.tokenizer_of(rows.text)
    settings = {"id2label": {0: "routine", 1: "urgent"}, "pad_token_id": 0} | settings
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=POSITION_COUNT,
        initializer_range=1.0,
        **settings,
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    return transformers.pipeline(task, model=model, tokenizer=tokenizer)


def log_pipeline(pipeline, **options):
    with mlflow.start_run():
        info = mlflow.transformers.log_model(
            pipeline, name="model", registered_model_name="hf", pip_requirements=[], **options
        )
    return f"models:/hf/{info.registered_model_version}"


def promote(uri, rows, **options):
    return mlflow_plugin.promote(uri, rows, alias="live", dry_run=True, **OPTIONS | options).report


def compute_accuracy(outputs, rows):
    labels = [output["label"] if "label" in output else output["labels"][0] for output in outputs]
    return pytest.approx(np.mean(labels == rows.label))


def test_the_score_of_a_single_output_is_the_probability(store, rows):
    pipeline = create_pipeline(rows, "bert", id2label={0: "LABEL_0"})
    scores = np.array([output["score"] for output in pipeline(list(rows.text))])
    data = rows.assign(label=(scores > 0.5).astype(int))
    assert 0.1 < data.label.mean() < 0.9
    assert audit.audit_model(data, **OPTIONS, model=pipeline).accuracy == 1
    assert promote(log_pipeline(pipeline), data).accuracy == 1


def test_a_pipeline_from_its_class_is_audited(rows):
    named = create_pipeline(rows, "bert")
    pipeline = transformers.TextClassificationPipeline(model=named.model, tokenizer=named.tokenizer)
    report = audit.audit_model(rows, **OPTIONS, model=pipeline)
    assert report.accuracy == compute_accuracy(named(list(rows.text)), rows)


def test_a_decoder_with_no_pad_token_id_is_audited(rows):
    pipeline = create_pipeline(rows, "gpt2")
    pipeline.model.config.pad_token_id = None
    report = audit.audit_model(rows, **OPTIONS, model=pipeline)
    assert report.accuracy == compute_accuracy(pipeline(list(rows.text)), rows)


def test_the_advice_for_a_tokenizer_with_no_length_limit_works(long_rows):
    tokenizer = forms.tokenizer_of(long_rows.text, model_max_length=None)
    pipeline = create_pipeline(long_rows, "roberta", tokenizer=tokenizer, pad_token_id=1)

    def run(**keywords):
        model = transformers.pipeline(
            pipeline.task, pipeline.model, tokenizer=tokenizer, **keywords
        )
        return audit.audit_model(long_rows, **OPTIONS, model=model)

    with pytest.raises(audit.InputError, match=r"Row 17 .* truncation=True, max_length=96"):
        run(truncation=True)
    assert run(truncation=True, max_length=96).census.rows == len(long_rows)


def test_the_advice_for_a_logged_pipeline_works(store, long_rows):
    named = create_pipeline(long_rows, "bert")
    pipeline = transformers.pipeline(
        named.task, named.model, tokenizer=named.tokenizer, truncation=True
    )
    with pytest.raises(audit.InputError, match="does not save the keywords") as caught:
        promote(log_pipeline(pipeline), long_rows)
    model_config = json.loads(re.search(r"{.*}", str(caught.value))[0].lower())
    report = promote(log_pipeline(pipeline, model_config=model_config), long_rows)
    assert report.accuracy == compute_accuracy(pipeline(list(long_rows.text)), long_rows)


def test_a_pipeline_that_rejects_its_own_signature_is_not_promoted(store, rows):
    data = rows.rename(columns={"text": "review"})
    uri = log_pipeline(create_pipeline(rows, "bert"), signature=infer_signature(data[["review"]]))
    with pytest.raises(audit.InputError, match="would not serve what is audited"):
        promote(uri, data, text="review")


def test_a_pipeline_on_text_pairs_is_promoted(store, rows):
    pipeline = create_pipeline(rows, "bert")
    data = rows.assign(text=rows.text.str[:60], title=rows.text.str[-20:])
    pairs = data[["text", "title"]].rename(columns={"title": "text_pair"}).to_dict("records")
    report = promote(log_pipeline(pipeline), data, text=["text", "title"])
    assert report.accuracy == compute_accuracy(pipeline(pairs), rows)


def test_the_inputs_of_a_zero_shot_signature_are_used(store, rows):
    entailment = {"id2label": {0: "contradiction", 1: "entailment"}}
    entailment["label2id"] = {"contradiction": 0, "entailment": 1}
    pipeline = create_pipeline(rows, "bert", "zero-shot-classification", **entailment)
    words = sorted(set(rows.text[0].lower().split()))[:2]
    inputs = {"candidate_labels": words, "hypothesis_template": TEMPLATE}
    outputs = pipeline(list(rows.text), **inputs)
    data = rows.assign(label=[output["labels"][0] for output in outputs])
    assert audit.audit_model(data, **OPTIONS, model=pipeline).accuracy < 0.9

    uri = log_pipeline(pipeline)
    assert promote(uri, data, params=inputs).accuracy == 1
    with_columns = data.assign(candidate_labels=json.dumps(words), hypothesis_template=TEMPLATE)
    assert promote(uri, with_columns).accuracy == 1
    example = {"sequences": "refund", **inputs}
    assert promote(log_pipeline(pipeline, input_example=example), data).accuracy == 1
