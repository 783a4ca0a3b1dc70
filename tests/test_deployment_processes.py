"""A server, its nginx and its clients as real processes on loopback, started as an operator would."""

import http.client
import json
import os
import shutil
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from subprocess import STDOUT

import httpx
import numpy as np
import psutil
import pytest
from flwr.app import Message, RecordDict
from flwr.proto.control_pb2 import ListNodesRequest
from test_deployment import NAMES, assert_same_model, weights_of, write_config, write_patients
from test_deployment_sites import LENIENT, add_recording

import fed_ecg
from fed_ecg.errors import FedEcgError
from fed_ecg.federation import flower
from fed_ecg.federation.aggregation import flatten
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.deployment import connection as client_process
from fed_ecg.federation.deployment.attendance import Attendance
from fed_ecg.federation.deployment.client import DeployedClient
from fed_ecg.federation.deployment.connection import Connection
from fed_ecg.federation.deployment.folders import Bundle, ServerFolder, set_up
from fed_ecg.federation.deployment.gateway import find_nginx
from fed_ecg.federation.deployment.masks import with_terms
from fed_ecg.federation.deployment.server import superlink_command
from fed_ecg.federation.deployment.status import read_status
from fed_ecg.federation.deployment.superlink import OwnGrid
from fed_ecg.federation.flower import ControlHttpClient, push_objects
from fed_ecg.federation.processes import free_port, private_environment, running, wait_for_port
from fed_ecg.model.model import PACKAGED
from fed_ecg.model.prediction import predict
from fed_ecg.proxies import direct_if_local
from fed_ecg.recordings.recording import CLASSES
from fed_ecg.recordings.synthetic import synthetic_patient

pytestmark = pytest.mark.slow

DEADLINE = 600


class Operator(ExitStack):
    """Starts commands in a folder, each with its own log, and ends them all at the end."""

    def __init__(self, folder, names, config):
        super().__init__()
        try:
            find_nginx()
        except FedEcgError:
            pytest.skip("install nginx to run this")
        self.folder, self.port, self.logs = folder, free_port(), {}
        self.env = private_environment(folder / "home") | {"OMP_NUM_THREADS": "1"}
        address = f"127.0.0.1:{self.port}"
        self.run("deploy", "setup", "site", *names, "--config", config, "--address", address)
        self.server_folder = ServerFolder(folder / "site")

    def start(self, *command, cwd=None):
        log = self.folder / f"{len(self.logs)}.log"
        options = {"cwd": cwd or self.folder, "stdout": self.enter_context(log.open("w"))}
        process = running(list(map(str, command)), self.env, stderr=STDOUT, **options)
        process = self.enter_context(process)
        self.logs[process] = log
        return process

    def finish(self, process, code=0):
        process.wait(DEADLINE)
        output = self.logs[process].read_text()
        assert process.returncode == code, output
        assert "Traceback" not in output
        return output

    def run(self, *arguments, code=0):
        return self.finish(self.start("fed-ecg", *arguments), code)

    def server(self, *options):
        return self.start("fed-ecg", "deploy", "server", "site", *options)

    def client(self, name, recording, *options):
        return self.start(
            "fed-ecg", "deploy", "client", self.bundle(name).path, recording, *options
        )

    def bundle(self, name):
        return Bundle(self.server_folder.path / "bundles" / name)

    def rounds(self):
        return read_status(self.server_folder)["rounds"]

    def until(self, condition):
        deadline = time.monotonic() + DEADLINE
        while not condition():
            assert time.monotonic() < deadline, [log.read_text() for log in self.logs.values()]
            time.sleep(0.05)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_patients(tmp_path_factory.mktemp("records"), NAMES)


def simulate(folder, config, records, data=None):
    fed_ecg.run(config, data, records, out=folder / "run")
    return folder / "run" / "models"


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """A server that waits for its clients."""
    folder = tmp_path_factory.mktemp("waiting")
    with Operator(folder, NAMES, write_config(folder / "tiny.toml")) as operator:
        operator.process = operator.server()
        wait_for_port(operator.port, operator.process, operator.logs[operator.process], DEADLINE)
        yield operator


@pytest.mark.parametrize(
    ("file", "cause"), [("node.key", "refused the key"), ("ca.crt", "no valid certificate")]
)
def test_a_strangers_key_and_a_wrong_ca_are_refused(waiting, records, tmp_path, file, cause):
    bundle = shutil.copytree(waiting.bundle("p0").path, tmp_path / "bundle")
    shutil.copy(set_up(tmp_path / "other", NAMES).path / "bundles" / "p0" / file, bundle)
    assert cause in waiting.run("deploy", "client", bundle, records / "p0", code=1)
    assert read_status(waiting.server_folder)["connected"] == []


def listeners(process):
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    sockets = [each for child in family for each in child.net_connections()]
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


def test_the_control_api_is_on_loopback_and_not_on_the_clients_address(waiting):
    def list_nodes(port):
        ca = waiting.server_folder.ca.read_bytes()
        with ControlHttpClient.from_server_address(f"127.0.0.1:{port}", False, ca, []) as api:
            return api.ListNodes(ListNodesRequest()).nodes_info

    (superlink,) = listeners(waiting.process) - {("127.0.0.1", waiting.port)}
    assert superlink.ip == "127.0.0.1"
    assert len(list_nodes(superlink.port)) >= 3
    with pytest.raises(httpx.HTTPStatusError, match="403"):
        list_nodes(waiting.port)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/control/start-run", 403),
        ("/v1/control/register-node", 403),
        ("/v1/control/stream-logs", 403),
        ("/v1/runtime/acquire-task", 403),
        ("/v1/fleet/register-node", 403),
        ("/docs", 403),
        ("/v1/fleet/pull-messages/../../control/list-nodes", 403),
        ("/v1/fleet/pull-messages%2F..%2F..%2Fcontrol%2Flist-nodes", 403),
        ("/v1/fleet/%2e%2e/control/list-nodes", 403),
        ("//V1/Control/list-nodes", 403),
        # These are the Fleet's own call, which wants a client's signature.
        ("/v1/fleet/pull-messages", 401),
        ("/v1/control/list-nodes/../../fleet/pull-messages", 401),
        ("/v1/fleet/pull-messages?/../../control/list-nodes", 401),
    ],
)
def test_no_spelling_of_a_path_gets_past_the_gateway(waiting, path, status):
    trust = ssl.create_default_context(cafile=waiting.server_folder.ca)
    with closing(http.client.HTTPSConnection("127.0.0.1", waiting.port, context=trust)) as server:
        server.request("POST", path, b"", {"content-type": "application/protobuf"})
        assert server.getresponse().status == status


def test_the_clients_address_speaks_only_tls(waiting):
    url = f"http://127.0.0.1:{waiting.port}/v1/fleet/pull-messages"
    assert httpx.post(url, trust_env=False).status_code == 400


def test_a_connected_client_is_shown_and_can_be_revoked(waiting, records):
    client = waiting.client("p3", records / "p3")
    waiting.until(waiting.bundle("p3").checkpoint.exists)
    shown = waiting.run("deploy", "status", "site")
    assert "p3: connected" in shown
    assert "p0: not connected" in shown
    assert "another process" in waiting.finish(waiting.client("p3", records / "p3"), 1)

    waiting.run("deploy", "revoke", "site", "p3")
    assert "it is revoked" in waiting.finish(client, 1)
    connection = Connection(waiting.bundle("p3"))
    connection.node.node_id = int((connection.bundle.path / "node-id").read_text())
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        connection.api.PullMessages(flower.PullMessagesRequest(node=connection.node))
    assert json.loads(waiting.run("deploy", "status", "site", "--json"))["revoked"] == ["p3"]


@pytest.fixture
def link(tmp_path, proxy):
    """A real SuperLink, with the server's Attendance and one client's Connection in this process."""
    port = free_port()
    site, log = set_up(tmp_path / "site", NAMES, f"127.0.0.1:{port}"), tmp_path / "superlink.log"
    command, env = [*superlink_command(port), "--isolation=process"], private_environment(tmp_path)
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        process = running(command, env, cwd=site.path, stdout=output, stderr=STDOUT)
        wait_for_port(port, stack.enter_context(process), log)
        with direct_if_local("https://127.0.0.1"):
            grid = stack.enter_context(closing(OwnGrid(site, port, lambda: None)))
        yield Attendance(grid, site, 30, lambda: None), Connection(Bundle(site.path / "bundles/p0"))
    assert not proxy.asked


@pytest.mark.parametrize("killed", [True, False])
def test_the_server_waits_for_a_slow_upload_but_not_for_a_broken_one(link, monkeypatch, killed):
    (attendance, connection), uploads = link, []
    monkeypatch.setattr(
        flower, "push_objects", lambda *a, **k: uploads.append(partial(push_objects, *a, **k))
    )
    with ThreadPoolExecutor() as server, ExitStack() as visits:
        visits.enter_context(connection.signed_in())
        (visit,) = attendance.connected()
        replies = server.submit(
            attendance.send_and_receive, [Message(RecordDict(), visit.node, "query")]
        )
        connection.send(with_terms(Message(RecordDict(), reply_to=connection.receive())))
        time.sleep(1.5)  # the server learns of the reply, of which nothing is uploaded yet
        if killed:
            visits.enter_context(Connection(connection.bundle).signed_in())
        else:
            uploads[0]()
        assert len(replies.result(timeout=10)) == (not killed)


def test_a_restarted_client_stays_until_the_server_has_its_answer(link, monkeypatch):
    (attendance, connection), answered = link, []

    def app(message, _):
        answered.append(message.metadata.message_type)
        return with_terms(Message(RecordDict(), reply_to=message))

    monkeypatch.setattr(client_process, "app", app)
    monkeypatch.setattr(flower, "act_as", lambda *_: None)  # this process is the server too
    with connection.signed_in():
        (visit,) = attendance.connected()
        kinds = ["evaluate", "query.enrol", "evaluate"]  # the first was for the killed process
        attendance.grid.push_messages([Message(RecordDict(), visit.node, kind) for kind in kinds])
        client_process._answer_until_finished(connection, None)
    assert answered == kinds


def test_a_client_dials_another_machine_through_the_proxy(tmp_path, proxy, monkeypatch):
    def look_up(host, *more, real=socket.getaddrinfo):
        if host != "127.0.0.1":
            raise socket.gaierror
        return real(host, *more)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    bundle = Bundle(set_up(tmp_path / "site", NAMES, "ecg.invalid:8443").path / "bundles/p0")
    with pytest.raises(httpx.ProxyError), Connection(bundle).signed_in():
        pass
    assert proxy.asked == ["ecg.invalid:8443"]
    monkeypatch.setenv("https_proxy", "gopher://127.0.0.1:1")
    with pytest.raises(FedEcgError, match="name an HTTP proxy"):
        Connection(bundle)


def test_killing_each_side_changes_no_model_and_a_newcomer_is_served(tmp_path, records, proxy):
    changes = {
        "patients": {"count": 3},
        "architecture": fed_ecg.load_model().architecture.model_dump(),
        "pretraining": {"model": "packaged"},  # so there is a rhythm network to lose
        "personal": {"when": "before_rounds"},  # and a head
        "rounds": {"limit": 5, "server_momentum": 0.5},
    }
    config = write_config(tmp_path / "tiny.toml", **changes)
    models = simulate(tmp_path, config, records)
    with Operator(tmp_path, NAMES[:3], config) as operator:
        server = operator.server("--model", models / "public.safetensors")
        clients = [operator.client(name, records / name) for name in NAMES[:3]]
        operator.until(lambda: len(operator.rounds()) >= 1)
        clients[0].kill()
        before = Checkpoint.read(operator.bundle("p0").checkpoint).arrays
        clients[0] = operator.client("p0", records / "p0")

        operator.until(lambda: len(operator.rounds()) >= 3)
        children = psutil.Process(server.pid).children(recursive=True)
        server.kill()
        server.wait()
        done = operator.rounds()
        operator.until(lambda: not any(map(alive, children)))
        assert "Resuming after round" in operator.finish(operator.server())
        assert operator.rounds()[: len(done)] == done

        for name, client in zip(NAMES, clients, strict=False):
            operator.finish(client)
            assert_same_model(operator.bundle(name).model, models / f"{name}.safetensors")
        head = fed_ecg.load_model(operator.bundle("p0").model).part("head")
        assert all(np.array_equal(array, before[name]) for name, array in head.items())
        assert not np.array_equal(
            flatten(head), flatten(fed_ecg.load_model(operator.server_folder.public).part("head"))
        )

        signal_, beats = synthetic_patient(9, 120)
        np.savetxt(tmp_path / "late.csv", signal_, "%.4f", ",", header="II,V1", comments="")
        rows = [f"{t},{CLASSES[c]}" for t, c in zip(beats.times, beats.classes, strict=True)]
        (tmp_path / "labels.csv").write_text("\n".join(["time_s,class", *rows[:40]]))
        operator.run("deploy", "add", "site", "late")
        late = operator.client("late", "late.csv", "--labels", "labels.csv", "--fs", 250)
        operator.finish(operator.server())
        operator.finish(late)
        model = operator.bundle("late").model
        assert "40 labelled beats" in fed_ecg.load_model(model).trained_on
        np.testing.assert_equal(fed_ecg.load_model(model).rhythm, fed_ecg.load_model().rhythm)
        operator.run("analyze", "late.csv", "--fs", 250, "--model", model)
        assert '"class"' in operator.run("monitor", "late.csv", "--fs", 250, "--model", model)

        (tmp_path / "labels.csv").write_text("\n".join(["time_s,class", *rows[:50]]))
        operator.finish(operator.client("late", "late.csv", "--labels", "labels.csv", "--fs", 250))
        assert "50 labelled beats" in fed_ecg.load_model(model).trained_on  # with no server
    assert not proxy.asked


def test_staying_sites_learn_from_new_recordings_and_are_rolled_back(tmp_path):
    names, config = NAMES[:3], write_config(tmp_path / "tiny.toml", **LENIENT)
    for seed, name in enumerate(names):
        add_recording(tmp_path / name / "first", seed)
    with Operator(tmp_path, names, config) as operator:

        def all_have(version):
            files = [operator.bundle(name).model for name in names]
            operator.until(lambda: all(file.exists() for file in files))
            ending = f"version {version}"
            operator.until(
                lambda: all(fed_ecg.load_model(x).version.endswith(ending) for x in files)
            )

        server = operator.server("--stay")
        clients = [operator.client(name, name, "--stay") for name in names]
        all_have(1)

        (tmp_path / "p0/half.edf").write_bytes(b"0       half a header")
        add_recording(tmp_path / "p0/unread", 10, labelled=False)
        add_recording(tmp_path / "p0/second", 11)
        operator.until(lambda: len(operator.rounds()) >= 3)
        for process in (server, clients[0]):
            process.kill()
            process.wait()
        assert "Leaving out" in operator.logs[clients[0]].read_text()
        clients[0], server = operator.client("p0", "p0", "--stay"), operator.server("--stay")
        all_have(2)
        operator.until(lambda: "unread.hea" in operator.bundle("p0").review_next.read_text())

        assert "Version 1 is in use" in operator.run("deploy", "rollback", "site")
        all_have(1)
        operator.run("analyze", "p0/unread", "--model", operator.bundle("p0").model, "--out", "out")
        assert "version 1, weights" in (tmp_path / "out/unread.html").read_text()
        status = json.loads(operator.run("deploy", "status", "site", "--json"))
        assert [each["parent"] for each in status["versions"]] == [None, 0, 1]
        assert all(process.poll() is None for process in (server, *clients))


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_rounds_go_on_above_the_quorum_and_stop_below_it(tmp_path, records):
    config = write_config(tmp_path / "tiny.toml", rounds={"limit": 99})
    with Operator(tmp_path, NAMES, config) as operator:
        clients = [operator.client(name, records / name) for name in NAMES]
        for client in clients:
            operator.until(lambda log=operator.logs[client]: "Waiting" in log.read_text())
        server = operator.server("--timeout", 10, "--wait", 20)
        operator.until(lambda: any(each["clients"] == 4 for each in operator.rounds()))
        os.kill(clients[3].pid, signal.SIGSTOP)
        operator.until(lambda: operator.rounds()[-1]["clients"] == 3)
        clients[2].terminate()
        assert "had no quorum of 3" in operator.finish(server, 1)
        assert not operator.server_folder.shared.exists()


def test_flowers_plain_commands_run_the_same_apps(tmp_path, records):
    """The lines of docs/deployment.md."""
    config = write_config(tmp_path / "tiny.toml", patients={"count": 3}, rounds={"limit": 1})
    models = simulate(tmp_path, config, records)
    with Operator(tmp_path, NAMES[:3], config) as operator:
        site, port = operator.server_folder, free_port()
        superlink = operator.start(*superlink_command(port), cwd=site.path)
        wait_for_port(port, superlink, operator.logs[superlink], DEADLINE)
        settings = site.path / "nginx.conf"
        settings.write_text(settings.read_text().replace("127.0.0.1:8000;", f"127.0.0.1:{port};"))
        operator.start(find_nginx(), "-p", site.path, "-c", "nginx.conf")
        (tmp_path / "home/.flwr").mkdir(exist_ok=True)
        (tmp_path / "home/.flwr/config.toml").write_text(
            f'[superlink.site]\naddress = "127.0.0.1:{port}"\nroot-certificates = "{site.ca}"\n'
        )
        for name in NAMES[:3]:
            bundle, key = operator.bundle(name), site.path / "members" / f"{name}.pub"
            operator.finish(operator.start("flwr", "supernode", "register", key, "site"))
            operator.start(
                *("flower-supernode", "--superlink", site.address, "--port", free_port()),
                *("--root-certificates", bundle.ca, "--auth-supernode-private-key", bundle.key),
                *("--node-config", f'bundle="{bundle.path}" recording="{records / name}"'),
            )
        choices = f'site="{site.path}" model="{models / "public.safetensors"}"'
        run = operator.start("flwr", "run", "site/app", "site", "--stream", "-c", choices)
        assert "Every client has its model" in operator.finish(run)
        for name in NAMES[:3]:
            assert_same_model(operator.bundle(name).model, models / f"{name}.safetensors")


@pytest.mark.parametrize("one_round", [True, False])
def test_real_patients_get_the_simulations_models(tmp_path, mitdb, one_round):
    names, patients = ["200", "213", "232"], tmp_path / "patients"
    patients.mkdir()
    for file in (mitdb / f"{name}.{kind}" for name in names for kind in ("hea", "dat", "atr")):
        shutil.copy(file, patients)
    config = tmp_path / "real.toml"  # `default`, from the packaged public model
    config.write_text(f"pretraining.model = '{PACKAGED}'\n" + "rounds.limit = 1" * one_round)
    models = simulate(tmp_path, config, patients, mitdb)
    with Operator(tmp_path, names, config) as operator:
        clients = [operator.client(name, patients / name) for name in names]
        for process in [operator.server(), *clients]:
            operator.finish(process)

    if one_round:  # the sum's rounding alone, before training magnifies it
        rounding = weights_of(operator.server_folder.shared) - weights_of(
            models / "shared.safetensors"
        )
        assert np.abs(rounding).max() < 5e-6
    assert_same_model(operator.server_folder.shared, models / "shared.safetensors", share=0.05)
    for name in names:
        files = operator.bundle(name).model, models / f"{name}.safetensors"
        assert_same_model(*files, share=0.05)
        features = DeployedClient(
            operator.bundle(name).path, patients / name
        ).cohort.patient.features
        ours, simulated = (predict(fed_ecg.load_model(file), features).argmax(1) for file in files)
        assert np.mean(ours == simulated) > 0.998
