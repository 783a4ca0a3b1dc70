"""A federation that stays up: its checks, cycles, versions and ε."""

import json
import logging
import time
from contextlib import suppress

import dp_accounting
import numpy as np
import pytest
from test_deployment import NAMES, Crash, assert_same_model, at, weights_of
from test_deployment_sites import add_recording, client_of, network_of_sites

import fed_ecg
from fed_ecg.config import load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten
from fed_ecg.federation.client import Client
from fed_ecg.federation.deployment.secure_sum import SecureSum
from fed_ecg.federation.deployment.status import describe, read_status
from fed_ecg.federation.deployment.versions import Versions
from fed_ecg.federation.flower import Stage
from fed_ecg.federation.privacy import epsilon_spent, noise_share
from fed_ecg.reports.summary_json import summary_json
from fed_ecg.summary.summarize import summarize

CHECK = 0  # stands for a round's number in the messages of a check


@pytest.fixture
def sites(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "fed_ecg")
    return lambda *size, **changes: network_of_sites(tmp_path, monkeypatch, *size, **changes)


def stay(network, *steps):
    """Run a staying server. Take each step once it has nothing to do, and then kill it."""
    waiting, quiet, deadline = list(steps), [], time.monotonic() + 60

    def on_look():
        assert time.monotonic() < deadline, "the server never comes to rest"
        quiet.append(len(network.replies))
        if quiet[-30:] == [len(network.replies)] * 30:
            quiet.clear()
            if not waiting:
                raise Crash
            waiting.pop(0)()

    network.on_look = on_look
    with suppress(Crash):
        network.serve(stay=True, timeout=0.01, wait=0.01)
    network.on_look = lambda: None
    return read_status(network.folder)


def new_labels(network, name="p0", seed=20):
    def step():
        add_recording(network.records / name / f"new{seed}", seed)
        network.connect(name)

    return step


def origins(entries):
    return [(each["parent"], each["rounds"]) for each in entries]


def version_of(network, name):
    return int(fed_ecg.load_model(network.bundle(name).model).version.split()[-1])


def test_new_labels_lead_to_a_version_that_every_client_gets(sites):
    network = sites()
    status = stay(network, new_labels(network))
    assert origins(status["versions"]) == [(None, None), (0, [1, 2]), (1, [3, 4])]
    assert [each["settled"] for each in status["rounds"]] == [None, 0, None, 0]
    assert status["versions"][2]["members"] == status["served"] == NAMES[:3]
    assert [version_of(network, name) for name in NAMES[:3]] == [2, 2, 2]
    assert network.folder.shared.read_bytes() == Versions(network.folder).file(2).read_bytes()
    assert "Round 4 of at most 4" in describe(network.folder)


def test_only_new_labels_are_news(sites):
    network = sites()

    def no_new_label():
        add_recording(network.records / "p0/new", 20, labelled=False)
        (network.records / "p1/first.atr").unlink()
        network.connect(*NAMES[:3])

    stay(network, no_new_label)
    assert len(stay(network)["rounds"]) == 2


def test_a_newcomer_is_served_without_a_quorum_and_starts_a_cycle_with_one(sites):
    network = sites()
    network.options = {}  # so each leaves with its model, though the grid goes on listing it
    network.connect(*NAMES[:3])

    def join():
        network.folder.add(["p3"])
        network.connect("p3")

    assert stay(network, join)["current"] == version_of(network, "p3") == 1
    network.options = {name: {"stay": True} for name in NAMES}
    network.connect(*NAMES)
    assert stay(network)["versions"][2]["members"] == NAMES


def test_labels_that_come_during_a_cycle_get_the_next(sites):
    network = sites()
    step = [new_labels(network)]
    network.fault = lambda name, m: name == "p2" and at(m, 1, Stage.UNMASK) and step.pop()()
    assert stay(network)["current"] == 2


def test_a_refused_candidate_reaches_nobody_and_starts_no_cycle(sites, monkeypatch):
    worse = np.array([[10.0, 0, 0, 0], [700_000, 0, 0, 0]])
    monkeypatch.setattr(Client, "check", lambda *_: worse)
    network = sites()
    (network.records / "p2/first.atr").unlink()
    stay(network, lambda: network.connect(*NAMES[:3]))
    status = stay(network)
    assert origins(status["refused"]) == [(0, [1, 2])]
    assert "(2,100,000 wrong beats against 30)" in describe(network.folder)
    for model in (network.folder.shared, network.bundle("p2").model):
        assert np.array_equal(weights_of(model), weights_of(network.folder.public))


def test_a_candidate_that_the_members_cannot_check_is_not_accepted(sites):
    network = sites()
    network.fault = lambda name, message: name == "p1" and at(message, CHECK, Stage.SETUP)
    network.serve()
    assert version_of(network, "p0") == 0
    assert "could not be checked on the members' held-out labels" in describe(network.folder)


@pytest.mark.parametrize("same_group", [True, False])
def test_a_check_is_repeated_only_over_the_same_group(sites, monkeypatch, same_group):
    network, unmask, checks = sites(4), SecureSum.unmask, []

    def crash_on_seeing_the_first_check(self):
        if (total := unmask(self)).ndim == 2 and not checks.append(total) and len(checks) == 1:
            raise Crash
        return total

    monkeypatch.setattr(SecureSum, "unmask", crash_on_seeing_the_first_check)
    with pytest.raises(Crash):
        network.serve()
    if not same_group:
        network.folder.revoke("p3")
    network.serve()
    assert (len(checks), version_of(network, "p0")) == ((2, 1) if same_group else (1, 0))


def test_a_client_answers_one_check_a_cycle(sites):
    network = sites()
    strategy = network.serve().strategy
    both = np.float32(
        [flatten(strategy.public.shared(strategy.config)), flatten(strategy.accepted)]
    )
    client = client_of(network, "p0")
    assert client.check(both).shape == (2, 4)
    with pytest.raises(FedEcgError, match="second check in one cycle"):
        client.check(both[::-1])


@pytest.mark.parametrize("moment", [(3, Stage.SETUP), (4, Stage.UNMASK), (CHECK, Stage.UNMASK)])
def test_a_later_cycle_survives_the_death_of_both_sides(sites, tmp_path, monkeypatch, moment):
    def die(name, message):
        if at(message, *moment):
            raise Crash

    calm, network = network_of_sites(tmp_path / "calm", monkeypatch), sites()
    stay(calm, new_labels(calm))
    stay(network)
    network.fault = die
    assert stay(network, new_labels(network))["current"] == 1
    network.fault = lambda name, message: False
    network.connect(*NAMES[:3])
    assert origins(stay(network)["versions"]) == origins(read_status(calm.folder)["versions"])
    assert_same_model(network.folder.shared, calm.folder.shared)


def test_a_later_cycle_waits_for_its_quorum_while_the_server_serves(sites, caplog):
    network = sites()
    network.fault = lambda name, m: name == "p1" and at(m, 4, Stage.SETUP) and network.leave(name)

    def come_back():
        assert "round 4 had no quorum" in caplog.text
        network.fault = lambda name, message: False
        network.connect("p1")

    assert origins(stay(network, new_labels(network), come_back)["versions"])[2] == (1, [3, 4])


@pytest.mark.parametrize("running", [True, False])
def test_after_a_rollback_clients_and_cycles_start_from_that_version(sites, running):
    network = sites()
    versions = Versions(network.folder)
    stay(network)
    first = network.bundle("p1").model.read_bytes()
    stay(network, new_labels(network), *[versions.roll_back] * running)
    if not running:
        versions.roll_back()
        assert read_status(network.folder)["served"] == []
        assert network.folder.shared.read_bytes() == versions.file(1).read_bytes()
        stay(network)
    assert network.bundle("p1").model.read_bytes() == first
    assert origins(stay(network, new_labels(network, seed=21))["versions"])[3] == (1, [5, 6])
    assert "from version 2 to 1" in describe(network.folder)


def test_a_rollback_drops_the_cycle_and_the_round_that_were_under_way(sites):
    network = sites()

    def roll_back_and_die(name, message):
        if name == "p2" and at(message, 4, Stage.COLLECT_MASKED_VECTORS):
            Versions(network.folder).roll_back(0)
            raise Crash

    network.fault = roll_back_and_die
    stay(network, new_labels(network))
    status = stay(network)
    assert [each["clients"] for each in status["rounds"]] == [3, 3, 3, 0]
    assert "was rolled back" in status["refused"][0]["verdict"]["reason"]
    assert version_of(network, "p0") == 0
    assert origins(stay(network, new_labels(network, seed=21))["versions"])[2] == (0, [5, 6])


def test_a_rollback_needs_another_version_that_is_whole(sites):
    network = sites()
    versions = Versions(network.folder)
    with pytest.raises(FedEcgError, match="nothing to roll back"):
        versions.roll_back()
    network.serve()
    for number in (-1, 1, 2):
        with pytest.raises(FedEcgError, match="name another, from 0 to 1"):
            versions.roll_back(number)
    versions.file(0).write_bytes(b"")
    with pytest.raises(FedEcgError, match="damaged"):
        versions.roll_back()
    assert versions.current == 1


def test_a_report_names_the_file_version_and_weights(sites):
    network = sites()
    network.serve()
    file = network.bundle("p0").model
    summary = summarize(fed_ecg.analyze(network.records / "p0/unread", model=file))
    version, weights = Versions(network.folder).name(1), fed_ecg.load_model(file).digest[:8]
    expected = f"model.safetensors ({version}, weights {weights})"
    assert json.loads(summary_json(summary))["model_name"] == expected


def test_epsilon_ends_the_learning_and_a_rollback_refunds_nothing(sites):
    network = sites(privacy={"epsilon": 8.0, "clip": 0.001, "rounds": 3})
    assert 4 < stay(network)["privacy"]["spent"] < 8
    steps = new_labels(network), Versions(network.folder).roll_back, new_labels(network, seed=21)
    status = stay(network, *steps)
    assert origins(status["versions"])[1:] == [(0, [1, 2]), (1, [3, 3])]
    assert status["versions"][1]["verdict"]["members"] is None
    assert "Spent ε = 8 of 8, in 3 of 3 rounds\nLearning has ended" in describe(network.folder)

    client, base = client_of(network, "p0"), np.empty(0)
    with pytest.raises(FedEcgError, match="ε pays for 3"):
        client.contribute(4, 0, base)
    with pytest.raises(FedEcgError, match="ε does not cover"):
        client.check(base)
    for file in network.folder.path.rglob("config.toml"):
        file.write_text(file.read_text().replace("rounds = 3", "rounds = 9"))
    with pytest.raises(FedEcgError, match="ε would not hold"):
        client_of(network, "p0").contribute(4, 0, base)
    del network.folder.config
    with pytest.raises(FedEcgError, match="has changed since the rounds began"):
        network.serve()


@pytest.mark.parametrize("rounds", [8, 40])
def test_the_epsilon_spent_is_that_of_the_noise(rounds):
    config = load_config(privacy={"epsilon": 8.0, "rounds": 40})
    of_two_others = noise_share(config) * np.sqrt(2) / config.privacy.clip
    accountant = dp_accounting.pld.PLDAccountant()
    accountant.compose(dp_accounting.GaussianDpEvent(of_two_others), rounds)
    expected = accountant.get_epsilon(config.privacy.delta)
    assert epsilon_spent(config, rounds) == pytest.approx(expected, rel=0.01)
