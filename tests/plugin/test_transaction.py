"""Promotion against a real `mlflow server`, while things go wrong."""

import itertools
import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
import requests
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_MAX_RETRIES as RETRIES
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT as TIMEOUT

import audit
import mlflow_plugin
from mlflow_plugin import lock, models, tracking
from mlflow_plugin.cli import main
from mlflow_plugin.connection import bounded_waits
from mlflow_plugin.registry import RegistryChanged
from tests import tickets
from tests.browser import assert_legible, browsing
from tests.plugin.server import mlflow_server
from tests.tickets import COLUMNS


@pytest.fixture(scope="module")
def server(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("server")
    (folder / "mlflow.db").write_bytes(empty_store.read_bytes())
    with closing(sqlite3.connect(folder / "mlflow.db")) as store:
        store.execute("PRAGMA journal_mode=WAL")  # commits sooner
    with mlflow_server(folder) as (url, kill), tickets.tracking(url) as client:
        yield client, kill, folder


@pytest.fixture(scope="module")
def logged(server, sound):
    return tickets.log(sound, serialization_format="cloudpickle")


@pytest.fixture(scope="module")
def audited(sound, test_rows):
    report = audit.audit_model(test_rows, model=sound, **COLUMNS)
    # Every promotion adds its metrics to the model's, which would slow the later ones down.
    return replace(report, checks=[], timeline=None), audit.to_html(report)


@pytest.fixture(scope="module")
def blocked(predicted):
    return audit.audit_model(predicted, predictions="faulty", **COLUMNS)


@pytest.fixture(autouse=True)
def audit_once(audited, monkeypatch):
    """The audit calls no server, so one real result serves every promotion. It uploads only its
    three reports, since tables would be more of the same call."""
    monkeypatch.setattr(audit, "audit_model", lambda *_, **__: audited[0])
    monkeypatch.setattr(tracking, "to_html", lambda _: audited[1])
    monkeypatch.setattr(tracking, "to_tables", lambda _: {})


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def skip_pauses(monkeypatch, length=lambda seconds: seconds):
    """This thread's pauses only move its clock. Others, such as Spark's, would spin without end."""
    sleep, clock, own, pauses = time.sleep, time.monotonic, threading.get_ident(), []

    def pause(seconds):
        return pauses.append(length(seconds)) if threading.get_ident() == own else sleep(seconds)

    monkeypatch.setattr(time, "sleep", pause)
    monkeypatch.setattr(
        time, "monotonic", lambda: clock() + (sum(pauses) if threading.get_ident() == own else 0)
    )
    return pauses


def promote(name, version):
    options = {"alias": "champion", "compare_with_holder": False, **COLUMNS}
    return mlflow_plugin.promote(f"models:/{name}/{version}", None, **options)


class Model:
    """A registered model with three sound versions, of which the first is the champion."""

    def __init__(self, client, logged):
        self.client, self.name = client, uuid.uuid4().hex
        client.create_registered_model(self.name)
        for _ in range(3):
            client.create_model_version(self.name, logged.model_uri, model_id=logged.model_id)
        self.point("1")

    def point(self, version):
        self.client.set_registered_model_alias(self.name, "champion", version)

    def state(self):
        """The champion, version 2's tags, and the model's tags."""
        model = self.client.get_registered_model(self.name)
        tags = self.client.get_model_version(self.name, "2").tags
        return str(model.aliases["champion"]), tags, model.tags

    def promote(self, version=2):
        return promote(self.name, version)

    @property
    def promotion(self):
        options = ["--alias", "champion", "--skip-holder", "--data", "rows.csv", *tickets.FLAGS]
        return ["promote", f"models:/{self.name}/2", *options]

    @property
    def rollback(self):
        return ["rollback", self.name, "--alias", "champion"]


@pytest.fixture
def model(server, logged):
    return Model(server[0], logged)


@pytest.fixture
def reads(monkeypatch):
    """For `injecting`. The lock keeps one key, so that reading it gives the same answer too."""
    monkeypatch.setattr(lock, "uuid", SimpleNamespace(uuid4=cache(uuid.uuid4)))
    return {}


def error(send):
    raise requests.ConnectionError("The request did not arrive.")


def lost_answer(send):
    send()
    raise requests.ConnectionError("The answer did not arrive.")


def ctrl_c(send):
    answer = send()
    signal.raise_signal(signal.SIGINT)
    return answer


@contextmanager
def injecting(fault, when, reads=None):
    """Let `fault` make the requests for which `when(number, url)` holds. Yields their URLs.

    Attempts that start from one state get the same answers until their fault, so they may share
    `reads`. Every write, the faulty request and all that follow it still go to the server.
    """
    original, numbers, hit = requests.Session.send, itertools.count(), []

    def send(session, request, **options):
        call, number = partial(original, session, request, **options), next(numbers)
        if not when(number, request.url):
            if reads is None or hit or request.method != "GET":
                return call()
            if (number, request.url) not in reads:
                reads[number, request.url] = call(stream=False)
            return reads[number, request.url]
        hit.append(request.url)
        return fault(call)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(requests.Session, "send", send)
        yield hit


def at_call(number):
    return lambda count, _: count == number


def at_the_alias(_, url):
    return url.endswith("/registered-models/alias")


@pytest.mark.parametrize("fault", [error, lost_answer, ctrl_c])
def test_a_fault_at_any_call_of_a_promotion_leaves_one_account(model, fault, reads):
    before, codes = model.state(), []

    def undo(tags):
        model.point("1")
        for key in tags:
            model.client.delete_model_version_tag(model.name, "2", key)
        model.client.update_model_version(model.name, "2", "")

    with injecting(fault, lambda *_: False, reads):
        assert main(model.promotion) == 0
    undo(model.state()[1])
    for number in itertools.count():
        # To the client and the server alike, a read whose answer is lost is one that fails.
        if fault is lost_answer and number in {own for own, _ in reads}:
            continue
        earlier = mlflow.last_active_run().info.run_id
        with injecting(fault, at_call(number), reads) as hit:
            code = main(model.promotion)
        run, (champion, tags, locks) = mlflow.last_active_run(), model.state()
        outcome = run.data.tags.get("causal_audit.outcome")
        assert mlflow.active_run() is None and not locks, hit
        if code == 0:
            assert (champion, run.info.status) == ("2", "FINISHED"), hit
            assert outcome == tags["causal_audit_outcome"] == "promoted", hit
            assert (
                mlflow_plugin.promotion_record(model.name, "champion")["run_id"] == run.info.run_id
            )
            undo(tags)
        else:
            assert (code, champion, tags) == (2, *before[:2]), hit
            if run.info.run_id != earlier:
                assert run.info.status == "FAILED", hit
                assert outcome == "error" or "causal_audit.model_version" not in run.data.tags, hit
        if not hit:
            break
        codes.append(code)
    assert set(codes) == {0, 2}


@pytest.mark.parametrize("fault", [error, lost_answer, ctrl_c])
def test_a_fault_at_any_call_of_a_rollback_leaves_one_account(model, fault, reads):
    run_id, codes = model.promote().run_id, []
    before = model.state()
    for number in itertools.count():
        with injecting(fault, at_call(number), reads) as hit:
            code = main(model.rollback)
        champion, tags, locks = after = model.state()
        outcome = model.client.get_run(run_id).data.tags.get("causal_audit.outcome")
        if code == 0:
            assert (champion, locks) == ("1", {}), hit
            assert outcome == tags["causal_audit_outcome"] == "rolled back", hit
            model.point("2")
            model.client.set_tag(run_id, "causal_audit.outcome", "promoted")
            for key, value in before[1].items() - tags.items():
                model.client.set_model_version_tag(model.name, "2", key, value)
        else:
            assert (code, after, outcome) == (2, before, "promoted"), hit
        if not hit:
            break
        codes.append(code)
    assert set(codes) == {0, 2}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_between_the_tags_and_the_alias_leaves_no_tags(model, monkeypatch, number):
    write, handler = mlflow.MlflowClient.set_model_version_tag, signal.getsignal(number)

    def interrupted(client, name, version, key, value):
        write(client, name, version, key, value)
        if "promotion" in key:
            assert signal.getsignal(number) != signal.SIG_DFL
            signal.raise_signal(number)

    monkeypatch.setattr(mlflow.MlflowClient, "set_model_version_tag", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.promote()
    assert model.state() == ("1", {}, {})
    assert signal.getsignal(number) == handler


@pytest.mark.parametrize("cause", ["timeout", "server gone"])
def test_a_move_that_cannot_be_confirmed_has_its_own_exit_code(model, cause):
    def timeout(send):
        raise requests.ReadTimeout("Read timed out.")

    def from_the_alias_on(number, url):
        return hit or at_the_alias(number, url)

    fault = (timeout, at_the_alias) if cause == "timeout" else (lost_answer, from_the_alias_on)
    with injecting(*fault) as hit:
        assert main(model.promotion) == 4
    assert model.state()[1]["causal_audit_outcome"] == "pending"


def test_an_output_that_cannot_be_written_stops_the_promotion_first(model):
    Path("folder").mkdir()
    assert main([*model.promotion, "--html", "folder"]) == 2
    assert model.state() == ("1", {}, {})


def test_an_output_that_fails_after_the_move_leaves_the_exit_code(model, capsys):
    def spoil_the_output(send):
        Path("report.html").mkdir()
        return send()

    with injecting(spoil_the_output, at_the_alias):
        assert main([*model.promotion, "--html", "report.html"]) == 0
    said = capsys.readouterr().err
    assert "report.html" in said and "Promoted version 2" in said
    assert model.state()[0] == "2"


def test_ctrl_c_while_the_report_is_written_leaves_the_exit_code(model, monkeypatch):
    monkeypatch.setattr(audit, "to_html", lambda _: ctrl_c(lambda: "the report"))
    assert main([*model.promotion, "--html", "report.html"]) == 0
    assert (model.state()[0], Path("report.html").read_text()) == ("2", "the report")


def test_a_closed_stdout_after_the_move_leaves_the_exit_code(model):
    model.promote()
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mlflow_plugin.cli", *model.rollback]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, model.state()[0]) == (0, "1"), done.stderr
    assert "points to version 1 again" in done.stderr


def as_a_contender(url, report, together):
    """Sets up a process of its own, as a CI job has."""
    mlflow.set_tracking_uri(url)
    mlflow.set_registry_uri(url)
    audit.audit_model = lambda *_, **__: report
    tracking.RunLog.result = lambda *_: together.wait(120)
    models.load = cache(models.load)


def attempt(name, version):
    def slowly(send):
        time.sleep(0.1)
        return send()

    with injecting(slowly, at_the_alias), suppress(RegistryChanged):
        return promote(name, version).version


def test_of_two_promotions_at_once_exactly_one_succeeds(model, audited):
    spawn = multiprocessing.get_context("spawn")
    setting = mlflow.get_tracking_uri(), audited[0], spawn.Barrier(2)
    with spawn.Pool(2, as_a_contender, setting) as pool:
        for _ in range(20):
            attempts = pool.map_async(partial(attempt, model.name), "23", chunksize=1)
            winners = list(filter(None, attempts.get(200)))
            champion, _, locks = model.state()
            assert (winners, locks) == ([champion], {})
            model.point("1")


def test_waits_stay_bounded_until_the_last_promotion_ends_and_the_environment_stays(monkeypatch):
    monkeypatch.setenv(RETRIES.name, "9")
    environment, timeout = dict(os.environ), TIMEOUT.get()
    with ExitStack() as first:
        first.enter_context(bounded_waits())
        with bounded_waits():
            first.close()
            assert (TIMEOUT.get(), RETRIES.get(), dict(os.environ)) == (10, 9, environment)
    assert TIMEOUT.get() == timeout > 10


def test_a_killed_promotion_claims_nothing_and_its_lock_lapses(model, monkeypatch):
    def from_the_alias_on(_, url):
        return hit or at_the_alias(_, url)

    # No request arrives any more, which is all that the server sees of a killed process.
    with injecting(error, from_the_alias_on) as hit, pytest.raises(RuntimeError):
        model.promote()
    champion, tags, locks = model.state()
    assert (champion, tags["causal_audit_outcome"], len(locks)) == ("1", "pending", 1)
    pauses = skip_pauses(monkeypatch, lambda _: 60)
    assert model.promote(3).moved
    assert sum(pauses) >= 120 and model.state()[::2] == ("3", {})


def test_a_promotion_that_has_lost_its_lock_does_not_move_the_alias(model):
    def unlock(send):
        for key in model.client.get_registered_model(model.name).tags:
            model.client.delete_registered_model_tag(model.name, key)
        return send()

    with (
        injecting(unlock, lambda _, url: url.endswith("model-versions/set-tag")),
        pytest.raises(RegistryChanged, match="lapsed"),
    ):
        model.promote()
    assert model.state() == ("1", {}, {})


def test_evaluate_logs_to_the_server(model, test_rows):
    result = mlflow.models.evaluate(
        f"models:/{model.name}/1",
        test_rows,
        targets="label",
        model_type="classifier",
        evaluators="causal_audit",
        evaluator_config=tickets.CONFIG,
    )
    assert model.client.get_run(result.run_id).data.metrics["causal_audit/passed"] == 1
    page = mlflow.artifacts.load_text(f"runs:/{result.run_id}/causal_audit_report.html")
    assert "Aligned" in page


def test_in_mlflows_pages_a_version_leads_to_its_report_and_a_run_says_why(
    model, blocked, monkeypatch
):
    monkeypatch.setattr(audit, "audit_model", lambda *_, **__: blocked)
    monkeypatch.setattr(tracking, "to_html", audit.to_html)
    model.client.update_model_version(model.name, "2", "Trained in May.")
    done, url = model.promote(), mlflow.get_tracking_uri()
    assert model.client.get_model_version(model.name, "2").description.startswith("Trained in May.")
    with browsing() as page:
        page.set_viewport_size({"width": 1280, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(f"{url}/#/models/{model.name}/versions/2")
        link = page.get_by_role("link", name="Open the report")
        page.goto(f"{url}/{link.get_attribute('href')}")
        report = page.locator("iframe").element_handle().content_frame()
        assert "Do not ship" in report.locator(".lead").inner_text()
        assert_legible(report, "in the pane of artifacts")
        run = model.client.get_run(done.run_id).info
        page.goto(f"{url}/#/experiments/{run.experiment_id}/runs/{run.run_id}")
        assert page.get_by_text("Blocked: version 2 is misaligned").first.inner_text()
        assert (
            run.run_name.startswith("blocked: ") and "iphone" in page.locator("body").inner_text()
        )


# Last in this file, since it ends the server.
def test_a_server_that_goes_away_is_announced_and_soon_given_up(
    server, model, audited, monkeypatch, capsys
):
    pauses = skip_pauses(monkeypatch)

    def stop_the_server(*_, **__):
        server[1]()
        return audited[0]

    monkeypatch.setattr(audit, "audit_model", stop_the_server)
    assert main(model.promotion) == 2
    assert 10 < sum(pauses) < 60 and "Retrying" in capsys.readouterr().err
    assert mlflow.active_run() is None
    assert RETRIES.get() > 2
    store = f"sqlite:///{server[2] / 'mlflow.db'}"
    model.client = mlflow.MlflowClient(store, store)
    assert model.state() == ("1", {}, {})
