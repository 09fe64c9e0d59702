import gc
import os

# The libraries make millions of lasting objects, which the collector would scan again and again.
gc.set_threshold(100_000, 20, 100)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# MLflow then falls back on a flavour's own requirements, which saves starting another Python.
os.environ["MLFLOW_REQUIREMENTS_INFERENCE_TIMEOUT"] = "1"
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
    os.environ.pop(name, None)

import shutil  # noqa: E402

import joblib  # noqa: E402
import pytest  # noqa: E402

import audit  # noqa: E402
from audit.checks import made_shortcuts, population  # noqa: E402
from audit.text import codebook, tfidf  # noqa: E402
from tests import tickets  # noqa: E402

SLOW_AND_PURE = [
    (codebook, "_topic_word_mass"),
    (population, "built_in_kinds"),
    (tfidf, "factorise"),
    (made_shortcuts, "factorise"),
]
# These files have a few long tests. If they started last, one worker would finish them alone.
LONG_FILES = ("test_transaction.py", "test_examples.py", "test_docs.py", "test_streaming.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONG_FILES)


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_AUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def remembered():
    return {}


@pytest.fixture(autouse=True)
def shared_work(request, remembered, monkeypatch):
    """Most tests audit the same texts, so the slowest pure functions of those run once.
    A test that is marked `in_full` does without that saving."""
    if request.node.get_closest_marker("in_full"):
        return

    def once(function):
        def wrapped(*arguments):
            key = function, joblib.hash(arguments)
            if key not in remembered:
                remembered[key] = function(*arguments)
            return remembered[key]

        return wrapped

    for module, name in SLOW_AND_PURE:
        monkeypatch.setattr(module, name, once(getattr(module, name)))


@pytest.fixture(scope="session")
def train():
    return tickets.make(6000, seed=1)


@pytest.fixture(scope="session")
def test_rows():
    return tickets.make(4000, seed=2)


@pytest.fixture(scope="session")
def sound(train):
    return tickets.fit(train)


@pytest.fixture(scope="session")
def faulty(train):
    return tickets.fit(tickets.with_shortcut(train))


@pytest.fixture(scope="session")
def reference(train):
    return audit.fit_reference(train, **tickets.COLUMNS, attributes={"anger": ["furious"]})


@pytest.fixture(scope="session")
def predicted(test_rows, sound, faulty):
    return test_rows.assign(
        sound=sound.predict(test_rows.text), faulty=faulty.predict(test_rows.text)
    )


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Creating MLflow's tables takes seconds, so tests copy this file."""
    import mlflow

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def store(empty_store, tmp_path):
    shutil.copy(empty_store, tmp_path / "mlflow.db")
    with tickets.tracking(
        f"sqlite:///{tmp_path / 'mlflow.db'}", (tmp_path / "artifacts").as_uri()
    ) as client:
        yield client
