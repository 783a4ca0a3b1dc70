"""The deployment's two apps, joined in this process. test_deployment_processes.py has the rest."""

import copy
import hashlib
import json
import re
import stat
import subprocess
import sys
from types import SimpleNamespace

import dp_accounting
import numpy as np
import pytest
import scipy.stats
import tomli_w
from Crypto.Cipher import ChaCha20
from flwr.app import ConfigRecord, Context, Message, RecordDict
from hypothesis import given
from hypothesis import strategies as st

import fed_ecg
from fed_ecg.config import load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten, weighted_mean
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.client import MOST_EVIDENCE, Client
from fed_ecg.federation.deployment import client_app, masks, polling, secure_sum, transport
from fed_ecg.federation.deployment.client import DeployedClient
from fed_ecg.federation.deployment.contributions import contribution, read_sum, value_limit
from fed_ecg.federation.deployment.folders import Bundle, ServerFolder, set_up
from fed_ecg.federation.deployment.server_app import coordinator_of, starting_model
from fed_ecg.federation.deployment.status import describe
from fed_ecg.federation.deployment.transport import Patience
from fed_ecg.federation.flower import (
    RECORD_KEY_CONFIGS,
    SERVER_NODE,
    Key,
    Stage,
    act_as,
    bytes_to_ndarray,
    set_message_id,
)
from fed_ecg.federation.privacy import noise_share, with_noise
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.recording import CLASSES, N, V
from fed_ecg.recordings.synthetic import write_synthetic_patient

TINY = {
    "patients": {"train_minutes": 1},
    "synthetic": {"public_records": 2, "patients": 3, "minutes": 2},
    "pretraining": {"epochs": 0, "steps": 40, "gamma": 0},
    "rounds": {"limit": 3, "threshold": 1e-9, "epochs": 0, "steps": 4, "gamma": 0, "decay": 1},
    "personal": {"when": "after_rounds", "epochs": 0, "steps": 4, "gamma": 0},
}
NAMES = ["p0", "p1", "p2", "p3"]


def write_config(path, **changes):
    sections = {name: TINY.get(name, {}) | changes.get(name, {}) for name in TINY | changes}
    path.write_text(tomli_w.dumps({"extends": "patent", **sections}))
    return path


def write_patients(folder, names):
    for seed, name in enumerate(names):
        write_synthetic_patient(folder / name, 100 + seed, 120)
    return folder


def weights_of(path):
    return flatten(fed_ecg.load_model(path).weights)


def assert_same_model(path, simulated, share=0.01):
    """Training magnifies a sum's rounding, so allow a share of all that the simulation learnt."""
    learnt = weights_of(simulated) - weights_of(simulated.with_stem("public"))
    assert np.linalg.norm(weights_of(path) - weights_of(simulated)) <= share * np.linalg.norm(
        learnt
    )


class Crash(Exception):
    pass


class Network:
    """A Grid that calls the deployment's ClientApp. `fault(name, message)` may lose a message."""

    def __init__(self, folder, records):
        act_as(SERVER_NODE, 1)
        self.folder, self.records, self.nodes, self.options = folder, records, {}, {}
        self.fault = lambda name, message: False
        self.on_look = lambda: None  # called whenever the server asks who is there
        self.apps, self.waiting, self.replies, self.visits = {}, {}, [], 0

    def connect(self, *names):
        for name in names:
            self.leave(name)
            self.visits += 1
            key = next(key for key, owner in self.folder.roster().items() if owner == name)
            own = {"bundle": str(self.bundle(name).path), "recording": str(self.records / name)}
            own |= self.options.get(name, {})
            self.nodes[name] = SimpleNamespace(
                node_id=10 + int(name[1:]),
                public_key=key,
                last_activated_at=str(self.visits),
                context=Context(1, 0, own, RecordDict(), {}),
            )

    def leave(self, name):
        self.nodes.pop(name, None)
        return True

    def bundle(self, name):
        return Bundle(self.folder.path / "bundles" / name)

    def serve(self, **patience):
        patience = Patience(**{"timeout": 0.05, "wait": 0.05} | patience)
        server = coordinator_of(self.folder, patience)
        server.serve(self)
        return server

    def get_nodes(self):
        self.on_look()
        return list(self.nodes.values())

    def push_messages(self, messages):
        for message in map(copy.deepcopy, messages):
            key = message.object_id
            set_message_id(message, key)
            name = f"p{message.metadata.dst_node_id - 10}"
            if name in self.nodes and not self.fault(name, message):
                app = self.apps.get(name, client_app.app)
                self.waiting[key] = app(message, self.nodes[name].context)
                self.replies.append(self.waiting[key])
            yield key

    def pull_messages(self, keys):
        return [self.waiting.pop(key) for key in keys if key in self.waiting]


def at(message, number, stage):
    terms = message.content.config_records.get(RECORD_KEY_CONFIGS, {})
    return message.metadata.group_id == str(number) and terms.get(Key.STAGE) == stage


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_patients(tmp_path_factory.mktemp("records"), [*NAMES, "p4"])


@pytest.fixture
def federation(tmp_path, records, monkeypatch):
    monkeypatch.setattr(transport, "IDLE_SECONDS", 0.001)
    monkeypatch.setattr(polling, "SHORTEST_PAUSE", 0.001)

    def make(size=3, **changes):
        config = write_config(tmp_path / "tiny.toml", **changes)
        network = Network(set_up(tmp_path / "site", NAMES[:size], config=config), records)
        network.connect(*NAMES[:size])
        return network

    return make


@pytest.fixture
def simulate(tmp_path, records):
    def run(count=3, **changes):
        changes["patients"] = {"count": count}
        config = write_config(tmp_path / "simulated.toml", **changes)
        return fed_ecg.run(config, clients=records, out=tmp_path / "run"), tmp_path / "run/models"

    return run


@pytest.mark.parametrize(
    "changes",
    [
        {"rounds": {"server_rate": 2.0, "server_momentum": 0.5}},
        {"personal": {"when": "before_rounds"}, "rounds": {"threshold": 0.5}},
        {"rounds": {"limit": 0}},
    ],
)
def test_models_and_ending_are_the_simulations(federation, simulate, changes):
    network, (metrics, models) = federation(**changes), simulate(**changes)
    assert network.serve().strategy.ending() == metrics["ending"]
    assert_same_model(network.folder.shared, models / "shared.safetensors")
    for name in NAMES[:3]:
        files = network.bundle(name).model, models / f"{name}.safetensors"
        assert_same_model(*files)
        ours, simulated = (fed_ecg.load_model(file).fingerprints for file in files)
        assert ours == simulated != {}


def test_a_site_from_the_packaged_model_keeps_its_rhythm_network(federation, simulate):
    packaged = fed_ecg.load_model()
    changes = {
        "architecture": packaged.architecture.model_dump(),
        "pretraining": {"model": "packaged"},
        "rounds": {"limit": 2},
    }
    network, (_, simulated) = federation(**changes), simulate(**changes)
    network.serve()
    network.connect(*NAMES[:3])
    assert network.serve().strategy.round == 2  # it resumes
    for path in (network.folder.shared, network.bundle("p0").model):
        np.testing.assert_equal(fed_ecg.load_model(path).rhythm, packaged.rhythm)
    assert_same_model(network.folder.shared, simulated / "shared.safetensors", share=0.05)
    sent = Checkpoint.read(network.bundle("p0").checkpoint).arrays["sent"]
    assert len(sent) < len(flatten(packaged.classifier))


def test_the_strategy_aggregates_one_sum_a_round(federation, monkeypatch):
    seen, aggregate = [], PersonalisedStrategy.aggregate_train

    def watched(strategy, number, replies):
        seen.append((number, len(replies)))
        return aggregate(strategy, number, replies)

    monkeypatch.setattr(PersonalisedStrategy, "aggregate_train", watched)
    federation().serve()
    assert seen == [(1, 1), (2, 1), (3, 1)]


def test_the_server_gets_masked_vectors_and_constants(federation):
    network = federation()
    network.serve()
    masked, clear = [], set()
    for reply in network.replies:
        assert not any(reply.content.array_records.values())
        others = {k: dict(v) for k, v in reply.content.items() if k != RECORD_KEY_CONFIGS}
        clear.add(json.dumps(others))
        masked += reply.content.get(RECORD_KEY_CONFIGS, {}).get(Key.MASKED_PARAMETERS, [])[1:]
    assert len(clear) == 4  # the terms: alone, with the same FitRes from everyone, or with a flag
    assert len(masked) == 12  # of three rounds and the check
    for vector in map(
        bytes_to_ndarray, masked[:9]
    ):  # unmasked numbers would all fall in the first bin
        counts = np.histogram(vector, bins=16, range=(0, 2**32))[0]
        assert counts.min() > 0.9 * counts.mean()


@pytest.mark.parametrize("stage", [Stage.SETUP, Stage.SHARE_KEYS, Stage.COLLECT_MASKED_VECTORS])
def test_a_round_goes_on_without_a_straggler(federation, simulate, stage):
    network = federation(4, rounds={"limit": 1})
    network.fault = lambda name, message: name == "p3" and at(message, 1, stage)
    assert network.serve().journal.history[0]["clients"] == 3
    expected = weights_of(simulate(rounds={"limit": 1})[1] / "shared.safetensors")
    assert np.abs(weights_of(network.folder.shared) - expected).max() < 1e-6


def test_a_missing_client_never_counts_as_converged(federation):
    network = federation(4, rounds={"threshold": 0.5})
    network.fault = lambda name, message: name == "p3" and at(message, 2, Stage.SETUP)
    server = network.serve()
    assert [each["settled"] for each in server.journal.history] == [None, 3, 4]
    assert server.strategy.converged
    assert "Round 2 of at most 3: 3 of 4 clients, 3 below the threshold" in describe(network.folder)


def test_below_the_quorum_the_run_stops_and_can_resume(federation, simulate):
    changes = {"rounds": {"server_momentum": 0.5}}
    network = federation(**changes)
    network.fault = lambda name, m: name == "p1" and at(m, 2, Stage.UNMASK) and network.leave(name)
    with pytest.raises(FedEcgError, match=r"round 2 had no quorum of 3 .* \(not connected: p1\)"):
        network.serve()
    assert "Stopped: round 2 had no quorum" in describe(network.folder)

    network.fault = lambda name, message: False
    network.connect("p1")
    network.serve()
    assert_same_model(network.bundle("p1").model, simulate(**changes)[1] / "p1.safetensors")


def test_one_round_is_never_summed_over_two_groups(federation, monkeypatch):
    network, unmask = federation(4, rounds={"limit": 2}), secure_sum.SecureSum.unmask

    def crash_on_seeing_the_sum(self):
        raise Crash(unmask(self))

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(secure_sum.SecureSum, "unmask", crash_on_seeing_the_sum)
        network.serve()
    network.folder.revoke("p3")
    assert [each["clients"] for each in network.serve().journal.history] == [0, 3]


def test_a_client_that_misses_its_enrolment_or_the_final_model_is_told_again(federation):
    network, lost = federation(), set()

    def lose_the_first_of_each_kind(name, message):
        kind = message.metadata.message_type
        return name == "p1" and kind not in lost and not lost.add(kind)

    network.fault = lose_the_first_of_each_kind
    assert network.serve(wait=60).journal.served == NAMES[:3]
    assert lost == {"query.enrol", "train", "evaluate"}


@pytest.mark.parametrize("broken", [np.nan, np.inf, "exception"])
def test_a_broken_update_and_its_cause_stay_on_the_client(
    federation, simulate, monkeypatch, broken
):
    expected, train = simulate()[1] / "shared.safetensors", Client.train

    def train_badly(self, number, age):
        upload = train(self, number, age)
        if self.cohort.patient.recording.name != "p3":
            return upload
        if broken == "exception":
            raise ValueError("Jane Doe")
        return {name: np.full_like(array, broken) for name, array in upload.items()}

    monkeypatch.setattr(Client, "train", train_badly)
    network = federation(4)
    network.serve()
    assert_same_model(network.folder.shared, expected)
    assert {each.error.reason for each in network.replies if each.has_error()} == {
        client_app.FAILED
    }


def test_patients_join_late_and_after_the_end(federation):
    network = federation()

    def join_during_round_2(name, message):
        if name == "p0" and at(message, 2, Stage.UNMASK):
            network.folder.add(["p3"])
            network.connect("p3")

    network.fault = join_during_round_2
    assert [each["clients"] for each in network.serve().journal.history] == [3, 3, 4]

    network.folder.add(["p4"])
    network.connect("p4")
    assert len(network.serve().journal.history) == 3
    client = DeployedClient(network.bundle("p4").path, network.records / "p4")
    expected = Client(client.config, client.cohort, fed_ecg.load_model(network.folder.shared))
    found = fed_ecg.load_model(client.bundle.model)
    assert np.array_equal(flatten(found.weights), flatten(expected.finish().weights))


GUESSING = {
    "architecture": {"features": "relative", "network": "leadwise"},
    "pretraining": {"remixes": 1},
    "personal": {"remixes": 1, "self_labelling": True},
    "rounds": {"remixes": 1},
}


def write_wrong_labels(path, record):
    """Write the record's labels with N and V swapped."""
    beats = read_labels("atr", record, 250)
    wrong = [CLASSES[{N: V, V: N}.get(each, each)] for each in beats.classes]
    path.write_text(
        "\n".join(["time_s,class", *map("{},{}".format, beats.times, wrong, strict=True)])
    )
    return path


@pytest.mark.parametrize("recorded", [True, False], ids=["digest", "no digest"])
@pytest.mark.parametrize(
    "changes", [GUESSING, {"personal": {"when": "before_rounds"}}], ids=["guesses", "head"]
)
def test_corrected_labels_leave_nothing_of_the_wrong_ones(
    federation, records, tmp_path, changes, recorded
):
    network = federation(**changes)
    public = starting_model(network.folder, None, None)
    base = flatten(public.part("base"))

    def start(name, labels):
        client = DeployedClient(network.bundle(name).path, records / "p0", labels)
        client.prepare()
        client.enrol(client.config.model_dump_json(), public.weights, public.trained_on)
        return client

    right = start("p0", "atr")
    right.contribute(1, 0, base)
    wrong = start("p1", write_wrong_labels(tmp_path / "wrong.csv", records / "p0"))
    sent = wrong.contribute(1, 0, base)
    if not recorded:
        saved = Checkpoint.read(wrong.bundle.checkpoint)
        del saved.facts["labels"]
        saved.write(wrong.bundle.checkpoint)

    corrected = start("p1", "atr")
    assert np.array_equal(corrected.contribute(1, 0, base), sent)
    assert np.array_equal(*(each.contribute(2, 1, 1.01 * base) for each in (corrected, right)))
    for client in (corrected, right):
        client.finish(1.02 * base)
    assert corrected.bundle.model.read_bytes() == right.bundle.model.read_bytes()


@pytest.mark.parametrize("changes", [GUESSING, {"rounds": {"limit": 0}}])
def test_a_finished_client_learns_corrected_labels_without_the_server(
    federation, records, tmp_path, changes
):
    network = federation(**changes)
    wrong = write_wrong_labels(tmp_path / "wrong.csv", records / "p0")
    network.options["p1"] = {"recording": str(records / "p0"), "labels": str(wrong)}
    network.connect("p1")
    network.serve()
    right, corrected = (network.bundle(name) for name in ("p0", "p1"))
    assert corrected.model.read_bytes() != right.model.read_bytes()
    DeployedClient(corrected.path, records / "p0").prepare()
    assert corrected.model.read_bytes() == right.model.read_bytes()


def test_a_client_that_starts_again_in_one_process_reads_its_labels_again(
    federation, records, tmp_path
):
    network, labels = federation(), write_wrong_labels(tmp_path / "labels.csv", records / "p0")
    network.options["p0"] = {"labels": str(labels)}
    counts = []
    for _ in range(2):
        network.connect("p0")
        classes = client_app.client_of(network.nodes["p0"].context).cohort.patient.beats.classes
        counts.append(np.sum(classes == V))
        labels.write_text(labels.read_text().replace(",V", ",N"))
    assert counts[0] > counts[1] == 0


def test_a_mask_is_the_chacha20_stream_of_the_whole_secret():
    secret = bytes(range(44))
    stream = ChaCha20.new(key=hashlib.sha256(secret).digest(), nonce=bytes(8)).encrypt(bytes(400))
    found = masks.expand(secret, 2**32, [(), (9, 11)])
    assert [each.shape for each in found] == [(), (9, 11)]
    assert np.array_equal(np.r_[found[0], found[1].ravel()], np.frombuffer(stream, "<u4"))


@pytest.mark.parametrize("app", ["client_app", "server_app"])
def test_either_app_alone_leaves_flower_no_mask_from_a_folded_secret(app):
    """Flower's stock programs load one app and nothing else of ours."""
    script = f"""if True:
        import importlib, pathlib, flwr, fed_ecg.federation.deployment.{app}
        root = pathlib.Path(flwr.__file__).parent
        users = [p for p in root.rglob("*.py") if b"pseudo_rand_gen" in p.read_bytes()]
        assert len(users) >= 3
        for path in users:
            name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
            expand = importlib.import_module(name).pseudo_rand_gen
            one, other = (expand(s, 2**32, [(8,)])[0] for s in (b"abcdefgh", b"efghabcd"))
            assert (one != other).all(), name
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("terms", [{}, {"terms": ConfigRecord({"masks": "another"})}])
@pytest.mark.parametrize("kind", ["query.enrol", "train", "evaluate"])
def test_a_client_refuses_a_server_with_other_masks(federation, kind, terms):
    context = federation().nodes["p0"].context
    content = RecordDict({RECORD_KEY_CONFIGS: ConfigRecord(SETUP), **terms})
    assert client_app.app(Message(content, 10, kind), context).has_error()
    assert "does not make its masks with ChaCha20" in context.state["failure"]["cause"]


def checks_no_terms(message, context):
    """Answer as a client with Flower's own masks does."""
    reply = client_app.app(masks.with_terms(message), context)
    if reply.has_content():
        del reply.content["terms"]
    return reply


def test_a_server_turns_away_a_client_with_other_masks_and_both_say_why(federation):
    network, cause = federation(), "does not make its masks with ChaCha20.*upgrade it"
    network.apps["p1"] = checks_no_terms
    with pytest.raises(FedEcgError, match=f"p1 runs a fed-ecg that {cause}"):
        network.serve()
    assert re.search(cause, network.nodes["p1"].context.state["failure"]["cause"])


def test_a_vector_under_other_masks_never_enters_a_sum(federation, simulate):
    network = federation(4, rounds={"limit": 1})

    def swap_the_program(name, message):  # a stock SuperNode loads it anew for each message
        swapped = at(message, 1, Stage.COLLECT_MASKED_VECTORS)
        network.apps = {"p3": checks_no_terms} if swapped else {}

    network.fault = swap_the_program
    assert network.serve().journal.history[0]["clients"] == 3
    expected = weights_of(simulate(rounds={"limit": 1})[1] / "shared.safetensors")
    assert np.abs(weights_of(network.folder.shared) - expected).max() < 1e-6


SETUP = {Key.STAGE: Stage.SETUP, Key.SHARE_NUMBER: 3, Key.THRESHOLD: 3, Key.MOD_RANGE: 2**32}
UNMASK = {Key.STAGE: Stage.UNMASK, Key.ACTIVE_NODE_ID_LIST: [10, 11, 12]}


@pytest.mark.parametrize(
    ("kind", "terms", "cause"),
    [
        ("train", None, "without secure aggregation"),
        ("train.default", SETUP, "without secure aggregation"),
        ("train", SETUP | {Key.THRESHOLD: 2}, "a sum of 2 clients"),
        ("train", SETUP | {Key.SHARE_NUMBER: 6}, "weaker masks"),
        ("train", SETUP | {Key.MOD_RANGE: 2}, "weaker masks"),
        ("train", {Key.STAGE: Stage.COLLECT_MASKED_VECTORS, Key.SOURCE_LIST: [11, 11]}, "sum of 2"),
        ("train", UNMASK | {Key.DEAD_NODE_ID_LIST: [11]}, "both secrets"),
        ("train", UNMASK | {Key.ACTIVE_NODE_ID_LIST: [10] * 3, Key.DEAD_NODE_ID_LIST: []}, "of 1"),
    ],
)
def test_a_client_refuses_what_would_expose_it(federation, kind, terms, cause):
    context = federation().nodes["p0"].context
    content = RecordDict({RECORD_KEY_CONFIGS: ConfigRecord(terms)} if terms else {})
    reply = client_app.app(masks.with_terms(Message(content, 10, kind)), context)
    assert reply.error.reason == client_app.FAILED
    assert cause in context.state["failure"]["cause"]


def test_a_client_runs_only_its_own_config_patient_and_rounds(federation):
    network = federation()
    strategy = network.serve().strategy
    client = DeployedClient(network.bundle("p0").path, network.records / "p0")
    config, public = client.config.model_dump_json(), strategy.public.weights
    with pytest.raises(FedEcgError, match="config differs"):
        client.enrol(load_config("fedavg").model_dump_json(), public, "")
    with pytest.raises(FedEcgError, match="another public model"):
        client.enrol(config, public | strategy.shared, "")
    for number in (2, 4):
        with pytest.raises(FedEcgError, match=f"round {number} after round 3"):
            client.contribute(number, number - 1, flatten(strategy.shared))
    with pytest.raises(FedEcgError, match="NaN"):
        client.finish(flatten(strategy.shared) * np.nan)
    with pytest.raises(FedEcgError, match="another recording"):
        DeployedClient(client.bundle.path, network.records / "p1").prepare()


def test_a_server_resumes_only_what_it_began(federation):
    network = federation()
    network.serve()
    with pytest.raises(FedEcgError, match="another public model"):
        starting_model(network.folder, network.folder.shared, None)
    write_config(network.folder.path / "config.toml", rounds={"limit": 9})
    network.folder = ServerFolder(network.folder.path)
    with pytest.raises(FedEcgError, match="has changed"):
        network.serve()
    network.folder.checkpoint.write_bytes(network.folder.checkpoint.read_bytes()[:100])
    with pytest.raises(FedEcgError, match="damaged"):
        network.serve()


EVIDENCE = st.sampled_from([0, 1 / 1500, 0.02, 1, MOST_EVIDENCE])


@given(st.lists(st.tuples(EVIDENCE, EVIDENCE, EVIDENCE), min_size=3, max_size=100), st.integers(0))
def test_a_rounded_sum_gives_each_network_its_weighted_mean(evidence, seed):
    rng, config = np.random.default_rng(seed), load_config("sites")
    names = [f"{parts[0]}x" for parts in config.shared_parts.values()]
    sent = {name: rng.normal(size=(9, 4)).astype("f4") for name in names}
    uploads = [{k: v + rng.normal(0, 0.01, v.shape) for k, v in sent.items()} for _ in evidence]
    pairs = zip(uploads, evidence, strict=True)
    vectors = np.array([contribution(u, sent, each, each[0] > 0, config) for u, each in pairs])
    step = 2 * value_limit(config) / secure_sum.levels(len(evidence))
    assert np.abs(vectors).max() < value_limit(config)
    assert len(evidence) * secure_sum.levels(len(evidence)) < secure_sum.MODULUS

    mean, totals, settled = read_sum(step * np.rint(vectors / step).sum(axis=0), sent, config)
    assert settled == sum(each[0] > 0 for each in evidence)
    for name, counts, total in zip(names, np.transpose(evidence), totals, strict=True):
        assert total == pytest.approx(counts.sum(), rel=0.005)
        expected = weighted_mean(uploads, counts) if counts.any() else sent
        assert np.abs(mean[name] - expected[name]).max() < (1e-5 if total >= 1 else 2e-3)


def test_a_huge_update_is_clipped_before_masking():
    config, sent = load_config("patent"), {"base.a": np.ones(100, "f4")}
    vector = contribution({"base.a": np.full(100, 1e30, "f4")}, sent, [1], False, config)
    assert np.linalg.norm(vector[2:]) == pytest.approx(10 * config.privacy.max_change)


@pytest.mark.parametrize(("epsilon", "clients"), [(1.0, 3), (8.0, 22)])
def test_a_client_in_the_smallest_sum_faces_the_noise_that_epsilon_needs(epsilon, clients):
    config = load_config("patent", privacy={"epsilon": epsilon, "min_clients": clients})
    zero = {"a": np.zeros(200_000, "f4")}
    uploads = [with_noise(zero, zero, config, [seed])["a"] for seed in range(clients)]
    assert np.abs(uploads).max() < value_limit(config)
    unknown = sum(uploads) - uploads[0]  # it subtracts its own
    round_ = dp_accounting.GaussianDpEvent(float(unknown.std()) / config.privacy.clip)
    accountant = dp_accounting.pld.PLDAccountant().compose(round_, config.rounds.limit)
    assert accountant.get_epsilon(config.privacy.delta) == pytest.approx(epsilon, rel=0.01)

    far = with_noise({"a": zero["a"] + 9}, zero, config, [0])["a"]
    assert np.linalg.norm(far - uploads[0]) == pytest.approx(config.privacy.clip, rel=1e-3)


def test_a_deployed_clients_noise_is_gaussian_and_not_numpys(monkeypatch):
    monkeypatch.delattr(np.random, "default_rng")
    config, zero = load_config("patent", privacy={"epsilon": 8.0}), {"a": np.zeros(20_000, "f4")}
    first, second = (with_noise(zero, zero, config, None)["a"] for _ in range(2))
    assert scipy.stats.kstest(first / noise_share(config), "norm").pvalue > 1e-9
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


def test_private_rounds_send_only_the_noised_update_and_never_fresh_noise_twice(federation):
    privacy = {"epsilon": 8.0, "clip": 0.001}
    network = federation(privacy=privacy, rounds={"threshold": 0.9}, guard={"enabled": False})
    server = network.serve()
    strategy = server.strategy
    assert [each["settled"] for each in server.journal.history] == [None] * 3
    moved = flatten(strategy.shared) - flatten(strategy.public.part("base"))
    assert moved.std() == pytest.approx(noise_share(strategy.config), rel=0.02)  # √3 rounds / √3

    sent = Checkpoint.read(network.bundle("p0").checkpoint).arrays["sent"]
    assert list(sent[:2]) == [0, 1]
    client = DeployedClient(network.bundle("p0").path, network.records / "p0")
    assert np.array_equal(client.contribute(3, 2, flatten(strategy.shared)), sent)


def test_the_simulation_adds_the_same_noise(simulate, tmp_path):
    privacy = {"epsilon": 8.0, "clip": 0.001}
    with pytest.raises(FedEcgError, match="counts on the noise"):
        fed_ecg.run(
            write_config(tmp_path / "few.toml", privacy=privacy | {"min_clients": 4}),
            out=tmp_path / "few",
        )
    models = simulate(privacy=privacy, rounds={"threshold": 0.9}, guard={"enabled": False})[1]
    shared, public = (
        flatten(fed_ecg.load_model(models / f"{name}.safetensors").part("base"))
        for name in ("shared", "public")
    )
    expected = noise_share(load_config(models.parent / "config.toml"))
    assert (shared - public).std() == pytest.approx(expected, rel=0.02)


def test_setup_keeps_keys_to_their_owner(tmp_path):
    site = set_up(tmp_path / "site", NAMES, "ecg.example.org:443")
    bundles = list(site.path.glob("bundles/*"))
    keys = list(site.path.rglob("*.key"))
    assert len({key.read_bytes() for key in keys}) == 5
    assert {stat.S_IMODE(key.stat().st_mode) for key in keys} == {0o600}
    assert {stat.S_IMODE(each.stat().st_mode) for each in [site.path, *bundles]} == {0o700}
    for bundle in bundles:
        files = sorted(file.name for file in bundle.iterdir())
        assert files == ["ca.crt", "config.toml", "node.key", "server.toml"]
    with site.claimed(), pytest.raises(FedEcgError, match="another process"), site.claimed():
        pass


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"config": "fedavg"}, "simulation only"),
        ({"config": "pooled"}, "simulation only"),
        ({"names": ["a", "b"]}, "at least"),
        ({"names": ["a", "b", "A"]}, "taken"),
        ({"names": ["a", "b", "../c"]}, "can't name"),
        ({"names": [f"p{n}" for n in range(101)]}, "at most 100"),
        ({"address": "example.org"}, "HOST:PORT"),
        ({"address": "a; include b:80"}, "HOST:PORT"),
    ],
)
def test_setup_refuses_bad_choices_and_writes_nothing(tmp_path, options, cause):
    with pytest.raises(FedEcgError, match=cause):
        set_up(tmp_path / "site", **{"names": NAMES} | options)
    assert not (tmp_path / "site").exists()


def test_a_client_refuses_a_bundle_that_would_upload_its_head(tmp_path):
    bundle = set_up(tmp_path / "site", NAMES).path / "bundles" / "p0"
    (bundle / "config.toml").write_text(load_config("fedavg").to_toml())
    with pytest.raises(FedEcgError, match="simulation only"):
        DeployedClient(bundle, "any")
