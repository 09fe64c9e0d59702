import audit_classifier
import case_study
import mlflow
import numpy as np
import pytest

import audit
import mlflow_plugin
from tests import tickets


def test_the_classifier_example(store, capsys):
    audit.write_table(tickets.make(6000, seed=8), "rows.csv")
    result = audit_classifier.main(["rows.csv", *tickets.FLAGS])
    assert result.metrics["causal_audit/passed"] == 1
    assert "**Aligned.**" in capsys.readouterr().out


def test_a_tiny_case_study_on_the_authors_columns(store, tmp_path):
    pytest.importorskip("tensorflow")
    data = audit.simulate(900, telling=1).data
    data.set_axis(["Tweet_Checked", "Fecha", "Clase_Argumento"], axis="columns").rename_axis(
        "Id"
    ).to_excel("tweets.xlsx")
    (tmp_path / "glove.txt").write_text("now 1 0 0.5\nlater -1 0 0.5\n")
    comparison = case_study.main(["tweets.xlsx", "--epochs", "1", "--vectors", "glove.txt"])
    assert sorted(comparison.reports) == [
        "CNN",
        "CNN-LSTM",
        "CNN-LSTM-MLP best checkpoint",
        "CNN-LSTM-MLP last epoch",
    ]
    predicted = audit.read_table("case-study/CNN.csv", "text")
    assert len(predicted) == 153
    assert (predicted.prediction == predicted.label).mean() == pytest.approx(
        comparison.reports["CNN"].accuracy
    )
    assert "Table 9" in (tmp_path / "case-study" / "published.html").read_text()


@pytest.mark.parametrize(
    ("flavour", "outputs", "shape"),
    [("keras", 1, ()), ("keras", 2, (1,)), ("tensorflow", 1, (1,)), ("tensorflow", 2, ())],
)
def test_keras_text_models_need_no_wrapper(store, train, test_rows, flavour, outputs, shape):
    tf = pytest.importorskip("tensorflow")
    keras, skewed = tf.keras, tickets.with_shortcut(train)
    keras.utils.set_random_seed(0)
    counts = keras.layers.TextVectorization(output_mode="count")
    counts.adapt(train.text.tolist())
    model = keras.Sequential(
        [
            keras.Input(shape, dtype="string"),
            counts,
            keras.layers.Dense(outputs, "sigmoid" if outputs == 1 else "softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.05),
        "binary_crossentropy" if outputs == 1 else "sparse_categorical_crossentropy",
    )

    def tensor(texts):
        return tf.reshape(tf.constant(texts.tolist()), (-1, *shape))

    model.fit(
        tensor(skewed.text),
        np.asarray(skewed.label == "urgent", dtype=int),
        1000,
        epochs=10,
        verbose=0,
    )
    with mlflow.start_run():
        uri = getattr(mlflow, flavour).log_model(model, name="model", pip_requirements=[]).model_uri
    chances = mlflow_plugin.predict(uri, test_rows, text="text", label="label")
    np.testing.assert_allclose(
        chances.urgent, model.predict(tensor(test_rows.text), 4000, verbose=0)[:, -1], atol=1e-5
    )
    result = mlflow.models.evaluate(
        uri,
        test_rows,
        targets="label",
        model_type="classifier",
        evaluators="causal_audit",
        evaluator_config=tickets.CONFIG,
    )
    assert (
        result.artifacts["causal_audit_report"].content["search"]["shortcuts"][0]["cue"] == "iphone"
    )
