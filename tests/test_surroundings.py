"""Other systems, other releases of the libraries, and CI itself."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from cohorts import small_config
from packaging.requirements import Requirement

import fed_ecg
from fed_ecg.beats.detection.network import load_detector
from fed_ecg.errors import FedEcgError
from fed_ecg.federation import processes
from fed_ecg.federation.deployment.server import run_server
from fed_ecg.training.loop import initial_weights

PROJECT = Path(__file__).parents[1]


def test_on_windows_what_needs_posix_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(FedEcgError, match=r"Ray engine needs a POSIX system.*leave out --engine"):
        fed_ecg.run(small_config(tmp_path), engine="ray", out=tmp_path / "out")
    with pytest.raises(FedEcgError, match="server needs a POSIX system"):
        run_server(tmp_path)


def test_no_module_imports_what_windows_lacks():
    posix = "fcntl|grp|pty|pwd|resource|syslog|termios|tty"
    sources = [path.read_text(encoding="utf-8") for path in PROJECT.glob("fed_ecg/**/*.py")]
    assert not re.findall(rf"^\s*(?:import|from) ({posix})\b", "".join(sources), re.MULTILINE)


def test_making_a_network_starts_no_gpu(monkeypatch):
    started = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_rng_state", started.append)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *_: None)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    initial_weights(fed_ecg.load_model().architecture, 0)
    load_detector()
    assert not started


@pytest.mark.parametrize(("name", "release"), [("safetensors", "0.7.0"), ("wfdb", "7.7.0")])
def test_pip_refuses_a_release_that_fails_or_may_score_otherwise(name, release):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    allowed = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    assert release not in allowed[name]


@pytest.mark.parametrize(("ci", "outcome"), [("", "2 skipped"), ("1", "2 errors")])
def test_ci_fails_without_real_data_or_a_browser(tmp_path, ci, outcome):
    (tmp_path / "conftest.py").write_bytes((PROJECT / "tests/conftest.py").read_bytes())
    (tmp_path / "test_it.py").write_text("def test_a(mitdb): ...\ndef test_b(browser): ...")
    env = os.environ | {"CI": ci, "FED_ECG_DATA": "", "PATH": ""}
    command = [sys.executable, "-m", "pytest", "--basetemp=temp"]
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert outcome in run.stdout
    assert bool(run.returncode) == bool(ci)
