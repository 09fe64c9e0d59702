"""Data larger than the sample: from memory, from Parquet and from Spark."""

import os
import shutil
import sys

import mlflow
import pandas as pd
import pytest

import audit
import mlflow_plugin
from audit.data import sources
from tests import tickets
from tests.tickets import COLUMNS


@pytest.fixture(scope="module")
def rows(faulty):
    data = tickets.make(11_000, seed=6)
    data = pd.concat([data, data.head(500), *[data.tail(1)] * 300], ignore_index=True).sort_values(
        "date"
    )
    return data.assign(
        p=faulty.predict_proba(data.text)[:, 1],
        label=data.label.mask(data.index < 9),
        date=data.date.dt.strftime("%d/%m/%Y"),
    )


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(sources, "SAMPLE_ROWS", 4000)
    monkeypatch.setattr(sources, "_BATCH_ROWS", 3000)


def run(data, **options):
    return audit.audit_model(
        data, **COLUMNS | {"predictions": "p", "attributes": {"anger": ["furious"]}} | options
    )


def test_streaming_measures_every_row_as_the_whole_audit_does(rows, reference, request):
    whole = run(rows, reference=reference)
    request.getfixturevalue("small_batches")
    streamed = run(rows, reference=reference)
    assert streamed.census == whole.census
    assert streamed.accuracy == pytest.approx(whole.accuracy, abs=1e-4)
    assert streamed.search.shortcuts[0].rows == whole.search.shortcuts[0].rows
    for ours, theirs in zip(streamed.effects, whole.effects, strict=True):
        assert ours.label.naive.estimate == pytest.approx(theirs.label.naive.estimate, abs=1e-3)
        assert abs(ours.gap.estimate - theirs.gap.estimate) < theirs.gap.se
        assert ours.gap.se == pytest.approx(theirs.gap.se, rel=0.15)


def test_how_the_rows_are_split_changes_nothing(rows, small_batches, tmp_path):
    rows = rows.assign(part=rows.index % 3)
    rows.to_parquet("parts", partition_cols=["part"], index=False)
    assert run("parts").metrics == pytest.approx(run(rows).metrics, abs=1e-5)
    assert audit.fit_reference("parts", **COLUMNS).census.rows == len(rows) - 9


def test_a_class_too_rare_for_the_sample_is_still_known(rows, small_batches):
    labels = rows.label.mask(rows.index == 5000, "rare")
    assert (
        run(rows.assign(label=labels), predictions=labels.fillna("urgent")).census.class_rows[
            "rare"
        ]
        == 1
    )


@pytest.fixture(scope="module")
def spark():
    pyspark = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    builder = pyspark.SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    session = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
    yield session
    session.stop()


def test_nested_spark_data_gives_the_local_result_and_is_never_cut_down(
    spark, rows, store, faulty, monkeypatch
):
    rows.to_parquet("rows.parquet", index=False)
    frame = spark.read.parquet(os.path.abspath("rows.parquet")).repartition(3)
    with pytest.raises(audit.InputError, match="cut this Spark DataFrame"):
        mlflow.models.evaluate(
            data=frame,
            targets="label",
            predictions="p",
            model_type="classifier",
            evaluators="causal_audit",
            evaluator_config=tickets.CONFIG,
        )
    monkeypatch.setattr(sources, "SAMPLE_ROWS", 4000)
    uri = tickets.log(faulty).model_uri
    nested = frame.selectExpr(
        "struct(text) AS inputs", "array(label) AS label", "date AS `sent.on`"
    )
    distributed = mlflow_plugin.log_audit(
        nested, uri, text="inputs.text", label="label", date="sent.on"
    )
    local = mlflow_plugin.log_audit(rows.drop(columns="p"), uri, **COLUMNS)
    assert distributed.census == local.census
    assert distributed.metrics == pytest.approx(local.metrics, abs=1e-5)
    assert distributed.findings[0].attribute == "iphone"
