"""Many files at once, in worker processes."""

import multiprocessing
import operator
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import numpy as np
import psutil
import pytest
from cohorts import contents

from fed_ecg.batch.analyze_files import Failure, analyze_files
from fed_ecg.batch.workers import Death, in_processes
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient


def use_cores(monkeypatch, count):
    monkeypatch.setattr("fed_ecg.batch.workers.CORES", count)


def calls(*jobs):
    return in_processes(operator.call, jobs)


def test_results_keep_their_order_and_a_death_ends_no_other_job(monkeypatch):
    use_cores(monkeypatch, 2)
    slow, dying = partial(time.sleep, 0.3), partial(os._exit, 3)
    results = list(calls(slow, dying, partial(abs, -1), dying, partial(abs, -2)))
    assert results == [None, Death(3), 1, Death(3), 2]
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(("cores", "jobs", "workers"), [(2, 1, 0), (1, 3, 0), (2, 5, 2), (8, 2, 2)])
def test_there_is_a_worker_for_each_core_that_has_a_job(monkeypatch, cores, jobs, workers):
    use_cores(monkeypatch, cores)
    assert len(set(calls(*[os.getpid] * jobs)) - {os.getpid()}) == workers


def test_closing_ends_workers_in_mid_job(monkeypatch):
    use_cores(monkeypatch, 2)
    with closing(calls(os.getpid, partial(time.sleep, 600))) as results:
        next(results)
    assert not multiprocessing.active_children()


def test_workers_give_the_names_and_outputs_of_one_process(tmp_path, monkeypatch):
    files = [tmp_path / folder / "ecg.csv" for folder in "abcd"]
    for file, seconds in zip(files, (300, 1, 5, 6), strict=True):  # the first ends last
        file.parent.mkdir()
        np.savetxt(file, synthetic_patient(0, 300)[0][: seconds * FS, 0], "%.4f")
    for cores in (1, 2):
        use_cores(monkeypatch, cores)
        first, failed, *rest = outcomes = list(analyze_files(files, tmp_path / str(cores), FS))
        assert [outcome.file for outcome in outcomes] == files
        assert isinstance(failed, Failure) and "too short" in failed.message
        assert [done.paths[0].stem for done in (first, *rest)] == ["ecg", "ecg-2", "ecg-3"]
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
@pytest.mark.parametrize("request_to_end", ["Ctrl-C", "SIGTERM"])
def test_an_interrupted_command_leaves_whole_outputs_and_no_process(tmp_path, request_to_end):
    write_synthetic_patient(tmp_path / "p", 0, 10)
    files, out = [tmp_path / f"{index}.hea" for index in range(500)], tmp_path / "out"
    for file in files:
        file.write_bytes((tmp_path / "p.hea").read_bytes())
    line = [sys.executable, "-m", "fed_ecg", "analyze", *files, "--out", out]
    options = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    options["preexec_fn"] = partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # as in a terminal
    with subprocess.Popen(line, text=True, start_new_session=True, **options) as command:
        assert "beats" in command.stdout.readline()
        children = psutil.Process(command.pid).children()
        workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
        if request_to_end == "Ctrl-C":
            os.killpg(command.pid, signal.SIGINT)
        else:
            command.terminate()
        assert "Traceback" not in command.communicate()[1]  # returns when no child has the pipes
    assert command.returncode > 128 and not any(worker.is_running() for worker in workers)
    stems = {path.stem for path in out.iterdir()}
    assert {path.name for path in out.iterdir()} == {
        stem + suffix for stem in stems for suffix in (".fed", ".csv", ".rhy", ".json", ".html")
    }
