"""What writing outputs may replace, and what a failure leaves."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from cohorts import contents, small_config
from typer.testing import CliRunner

import fed_ecg
from fed_ecg import FedEcgError
from fed_ecg.cli import app
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient

FIRST, SECOND = (synthetic_patient(seed, 12)[0] for seed in (0, 1))


def write_csv(path, signal=FIRST):
    path.parent.mkdir(exist_ok=True)
    np.savetxt(path, signal, "%.4f", ",", header=f"fs = {FS}\nII,V1", comments="")
    return path


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(signal, folder):
    return fed_ecg.write_outputs(fed_ecg.analyze(signal, FS), folder)


@contextmanager
def disk_that_takes(size):
    """No file can grow beyond `size` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_two_recordings_of_one_name_each_keep_their_outputs(tmp_path):
    files = [write_csv(tmp_path / "a/ecg.csv"), write_csv(tmp_path / "b/ecg.csv", SECOND)]
    out = tmp_path / "out"
    command("analyze", files[0], "--out", out)
    first = contents(out)
    assert "ecg-2.html" in command("analyze", files[1], "--out", out).stdout
    both = contents(out)
    assert len(both) == 10 and first.items() < both.items()
    command("analyze", *files[::-1], "--out", out)
    assert contents(out) == both


def test_a_recording_replaces_its_own_outputs_with_another_main_lead_too(tmp_path):
    file, out = write_csv(tmp_path / "ecg.csv"), tmp_path / "out"
    command("analyze", file, "--out", out)
    before = contents(out)
    command("analyze", file, "--out", out, "--lead", "V1")
    assert contents(out).keys() == before.keys() and contents(out) != before


def test_recordings_that_differ_in_one_moment_are_two(tmp_path):
    other = FIRST.copy()
    other[1700:1710] = 0
    assert write(FIRST, tmp_path) != write(other, tmp_path)


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    analyses = [fed_ecg.analyze(synthetic_patient(seed, 5)[0], FS) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fed_ecg.write_outputs, analyses, [tmp_path] * 4))
    assert len(contents(tmp_path)) == 20


@pytest.mark.parametrize(
    ("suffix", "edit"),
    [
        (1, lambda data: data[: data.rindex(b"\n", 0, -1) + 1]),
        (1, lambda data: re.sub(rb"\n0\.\d+,", b"\n0.123,", data)),
        (1, lambda data: data.replace(b"\n", b",a note\n")),
        (1, lambda data: b"\xef\xbb\xbf" + data.replace(b",", b";").replace(b".", b",")),
        (0, lambda data: data[:-4] + b"\0\0"),
        (2, lambda data: re.sub(rb'<meta name="fed-ecg.*\n', b"", data)),
    ],
    ids=["row deleted", "time moved", "notes", "spreadsheet", "annotations", "as released"],
)
def test_outputs_that_are_not_provably_ours_and_untouched_are_kept(tmp_path, suffix, edit):
    path = write(FIRST, tmp_path)[suffix]
    path.write_bytes(edit(path.read_bytes()))
    before = contents(tmp_path)
    for _ in range(2):
        assert write(FIRST, tmp_path)[1].name == "recording-2.csv"
    assert before.items() < contents(tmp_path).items()


def test_a_review_replaces_an_analysis_but_not_the_other_way_round(tmp_path):
    signal, beats = synthetic_patient(0, 12)
    write(signal, tmp_path)
    for budget in (2, 3):
        fed_ecg.review(signal, tmp_path, fs=FS, oracle=beats, budget=budget)
    assert write(signal, tmp_path)[1].name == "recording-2.csv"
    assert (tmp_path / "recording.csv").read_text().count(",1\n") == 3


def test_a_full_disk_leaves_the_earlier_outputs_whole(tmp_path):
    write(FIRST, tmp_path)
    before, analysis = contents(tmp_path), fed_ecg.analyze(FIRST[:, 1], FS)
    for size in (10, 300, 3000):
        with disk_that_takes(size), pytest.raises(FedEcgError, match="cannot write"):
            fed_ecg.write_outputs(analysis, tmp_path)
        assert contents(tmp_path) == before


def test_an_output_that_cannot_be_replaced_leaves_the_others_too(tmp_path, monkeypatch):
    write(FIRST, tmp_path)
    before, rename = contents(tmp_path), Path.replace

    def unless_open(path, target):
        if path == tmp_path / "recording.html":
            raise PermissionError(13, "It is open in another program")
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", unless_open)
    with pytest.raises(FedEcgError, match="open in another program"):
        write(FIRST[:, 1], tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("step", range(10))
def test_ctrl_c_between_any_two_renames_leaves_the_earlier_outputs(tmp_path, monkeypatch, step):
    write(FIRST, tmp_path)
    before, rename, steps = contents(tmp_path), Path.replace, count()

    def interrupted(path, target):
        moved = rename(path, target)
        if tmp_path in (path.parent, target.parent) and next(steps) == step:
            raise KeyboardInterrupt
        return moved

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(FIRST[:, 1], tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["personalize", "review", "pretrain", "run"])
def test_a_full_disk_is_one_message(name, tmp_path):
    write_synthetic_patient(record := tmp_path / "p", 0, 90)
    config, out = small_config(tmp_path, "public", pretraining={"steps": 2}), tmp_path / "out"
    arguments = {
        "personalize": [record],
        "review": [record, "--oracle", "atr", "--budget", 2],
    }.get(name, ["--config", config])
    with disk_that_takes(200_000), pytest.raises(FedEcgError, match="cannot write"):
        command(name, *arguments, "--out", out)
    assert not [path for path in out.rglob("*") if path.suffix in (".csv", ".safetensors")]


def test_a_full_temporary_folder_is_named(tmp_path):
    file = write_csv(tmp_path / "ecg.csv")
    with disk_that_takes(1000), pytest.raises(FedEcgError, match="TMPDIR"):
        fed_ecg.analyze(file)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_odd_names_work(tmp_path):
    names = [os.fsdecode(b"M\xfcller.csv"), "x" * 251 + ".csv", "é" * 125 + ".csv", "x" * 255]
    files = [write_csv(tmp_path / name) for name in names]
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    bad = [tmp_path / "loop.csv", tmp_path / ("y" * 300 + ".dat")]
    line = [sys.executable, "-m", "fed_ecg", "analyze", *bad, *files, "--out", tmp_path / "out"]
    strict = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}
    result = subprocess.run(line, capture_output=True, text=True, env=strict)
    assert result.stderr.endswith("2 of 6 files failed\n") and "bug" not in result.stderr
    assert len(contents(tmp_path / "out")) == 20
    for file in files[:2]:
        fed_ecg.review(file, tmp_path / "out", oracle=synthetic_patient(0, 12)[1], budget=1)


def test_no_failure_of_one_file_ends_the_batch(tmp_path, monkeypatch):
    good, analyze = write_csv(tmp_path / "good.csv"), fed_ecg.analyze
    huge = shutil.copy(good, tmp_path / "huge.csv")

    def unless_huge(file, *options):
        if file == huge:
            raise MemoryError
        return analyze(file, *options)

    monkeypatch.setattr("fed_ecg.batch.analyze_files.analyze", unless_huge)
    monkeypatch.setattr("fed_ecg.batch.workers.CORES", 1)  # a worker would not see the patch
    result = command("analyze", huge, good, "--out", tmp_path / "out")
    assert result.exit_code == 1 and "huge.csv: MemoryError" in result.stderr
    assert (tmp_path / "out/good.html").exists()
