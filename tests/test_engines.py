"""Flower's and Ray's real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import proxy_bypass_environment

import psutil
import pytest
from cohorts import contents, sites_config, small_config, write_sites

import fed_ecg
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.processes import free_port, private_environment, running
from fed_ecg.federation.simulation.ray_engine import flwr_run

PROJECT = Path(__file__).parents[1]


def test_a_real_flwr_run_federates_two_patients_as_the_local_engine_does(tmp_path, proxy):
    choices = f'config="{small_config(tmp_path)}" seed=3 out="{tmp_path / "flwr"}"'
    with flwr_run(PROJECT, "--run-config", choices) as lines:
        printed = "".join(lines)
    assert not proxy.asked
    assert "federates 2 of the 3 patients" in printed and "num-supernodes=3" in printed
    metrics = json.loads((tmp_path / "flwr/metrics.json").read_text())
    assert metrics["patients_left_out"] == ["synthetic-0004"]

    fed_ecg.run(tmp_path / "flwr/config.toml", out=tmp_path / "local")
    for part in ("annotations", "models"):
        assert contents(tmp_path / "flwr" / part) == contents(tmp_path / "local" / part)


@pytest.mark.parametrize("exempt", [{}, {"NO_PROXY": "example.org"}, {"no_proxy": "*"}])
def test_flowers_commands_keep_the_proxy_for_other_machines_only(
    tmp_path, proxy, monkeypatch, exempt
):
    for name, value in exempt.items():
        monkeypatch.setenv(name, value)
    hosts = ["127.0.0.1", "localhost", "example.org", "example.com"]
    before = list(map(proxy_bypass_environment, hosts))
    monkeypatch.setattr(os, "environ", private_environment(tmp_path))
    assert list(map(bool, map(proxy_bypass_environment, hosts))) == [True, True, *before[2:]]


@pytest.mark.slow
def test_ray_gives_the_files_of_the_local_engine(tmp_path, monkeypatch):
    for engine in ("ray", "local"):
        monkeypatch.setenv("FED_ECG_CACHE", str(tmp_path / f"cache-{engine}"))
        fed_ecg.run(small_config(tmp_path), engine=engine, out=tmp_path / engine)
    assert len(contents(tmp_path / "ray/annotations")) == 3
    for part in ("annotations", "models"):
        assert contents(tmp_path / "ray" / part) == contents(tmp_path / "local" / part)


@pytest.mark.slow
def test_a_real_flwr_run_federates_sites_as_the_local_engine_does(tmp_path, monkeypatch):
    config, sites = sites_config(tmp_path), write_sites(tmp_path / "sites")
    fed_ecg.run(config, sites=sites, out=tmp_path / "local")
    monkeypatch.setenv("FED_ECG_CACHE", str(tmp_path / "cache"))
    choices = f'config="{config}" sites="{sites}" out="{tmp_path / "flwr"}"'
    with flwr_run(PROJECT, "--run-config", choices) as lines:
        assert "2 sites" in "".join(lines)
    assert contents(tmp_path / "flwr/models") == contents(tmp_path / "local/models")


@pytest.mark.slow
def test_a_cluster_of_two_ray_nodes_shares_the_clients(tmp_path, monkeypatch):
    port, config, sites = free_port(), sites_config(tmp_path), write_sites(tmp_path / "sites")
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.2:{port}")

    def node(name, *options):
        env = private_environment(tmp_path) | {"FED_ECG_CACHE": str(tmp_path / name)}
        line = [
            "ray",
            "start",
            "--block",
            "--num-cpus=1",
            "--object-store-memory=100000000",
            *options,
        ]
        return running(line, env, stdout=subprocess.PIPE, text=True)

    def started(process):
        return any("--block" in row for row in process.stdout)

    head = ["--head", "--node-ip-address=127.0.0.2", f"--port={port}", "--include-dashboard=false"]
    with TemporaryDirectory() as short, node("head", *head, f"--temp-dir={short}") as first:
        assert started(first)
        with node("worker", "--node-ip-address=127.0.0.3", f"--address=127.0.0.2:{port}") as second:
            assert started(second)
            fed_ecg.run(config, engine="ray", sites=sites, out=tmp_path / "cluster")
    assert all(any((tmp_path / name).glob("results/*")) for name in ("head", "worker"))
    fed_ecg.run(config, sites=sites, out=tmp_path / "local")
    assert contents(tmp_path / "cluster/models") == contents(tmp_path / "local/models")


@pytest.mark.slow
def test_a_failure_on_ray_is_an_error_with_its_cause(tmp_path):
    config = small_config(tmp_path, patients={"train_minutes": 9})
    with pytest.raises(FedEcgError, match=r"^record synthetic-0002 lasts 3\.0 minutes"):
        fed_ecg.run(config, engine="ray", out=tmp_path / "out")


@pytest.mark.slow
def test_ctrl_c_leaves_no_process(tmp_path):
    config = small_config(tmp_path, rounds={"limit": 1000, "threshold": 1e-30, "decay": 1.0})
    line = [sys.executable, "-m", "fed_ecg", "run", "--engine", "ray", "--config", config]
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as run:
        assert any(row.startswith("Round 2") for row in run.stdout)
        family = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) != 0
    time.sleep(1)
    assert len(family) > 5
    assert not [each for each in family if each.is_running() and each.status() != "zombie"]


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "__pycache__")
    source = shutil.copytree(PROJECT, tmp_path / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True
    )
    shutil.unpack_archive(next(source.glob("dist/*.whl")), tmp_path / "site", "zip")
    script = (
        "import fed_ecg; assert 'site' in fed_ecg.__path__[0].split('/');"
        "fed_ecg.load_model(); fed_ecg.run('demo', out='out')"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "out/report.html").exists()
