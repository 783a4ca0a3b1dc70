"""Flower's and Ray's real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from cohorts import contents, small_config

import fed_ecg
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.environment import private_environment
from fed_ecg.federation.processes import free_port, running, wait_for_port

PROJECT = Path(__file__).parents[1]


def test_a_real_flwr_run_federates_two_patients_as_the_local_engine_does(tmp_path):
    port, env, log = free_port(), private_environment(tmp_path), tmp_path / "superlink.log"
    (tmp_path / ".flwr").mkdir()
    (tmp_path / ".flwr/config.toml").write_text(
        f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "127.0.0.1:{port}"\ninsecure = true'
    )
    choices = f'config="{small_config(tmp_path)}" seed=3 out="{tmp_path / "flwr"}"'
    superlink = [
        "flower-superlink",
        "--insecure",
        "--simulation",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    with (
        log.open("w") as file,
        running(superlink, env, cwd=tmp_path, stdout=file, stderr=file) as server,
    ):
        wait_for_port(port, server, log)
        line = ["flwr", "run", PROJECT, "--stream", "--run-config", choices]
        printed = subprocess.check_output(line, env=env, text=True, timeout=600)
    assert "federates 2 of the 3 patients" in printed and "num-supernodes=3" in printed
    metrics = json.loads((tmp_path / "flwr/metrics.json").read_text())
    assert metrics["patients_left_out"] == ["synthetic-0004"]

    fed_ecg.run(tmp_path / "flwr/config.toml", out=tmp_path / "local")
    for part in ("annotations", "models"):
        assert contents(tmp_path / "flwr" / part) == contents(tmp_path / "local" / part)


@pytest.mark.slow
def test_ray_gives_the_files_of_the_local_engine(tmp_path, monkeypatch):
    for engine in ("ray", "local"):
        monkeypatch.setenv("FED_ECG_CACHE", str(tmp_path / f"cache-{engine}"))
        fed_ecg.run(small_config(tmp_path), engine=engine, out=tmp_path / engine)
    assert len(contents(tmp_path / "ray/annotations")) == 3
    for part in ("annotations", "models"):
        assert contents(tmp_path / "ray" / part) == contents(tmp_path / "local" / part)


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
