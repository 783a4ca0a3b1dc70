"""`fed-ecg review` as a process, and its page in Chromium. The patient is synthetic."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
import pytest
import requests
from playwright.sync_api import expect

import fed_ecg
from fed_ecg.recordings.recording import CLASSES
from fed_ecg.recordings.saved_labels import SavedLabels
from fed_ecg.recordings.synthetic import FS, synthetic_patient

NAME = "<img src=x onerror=alert(1)>"
LEAD = "ECG <b>II"
SIGNAL, TRUTH = synthetic_patient(3, 240)


@contextmanager
def reviewing(folder):
    """Start a review, and yield its process and its address."""
    file = folder / f"{NAME}.csv"
    np.savetxt(file, SIGNAL[:, 0], "%.3f", header=LEAD, comments="")
    options = ["--fs", str(FS), "--out", folder / "out", "--no-browser"]
    line = [sys.executable, "-m", "fed_ecg", "review", file, *options]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def steps(folder):
    path = folder / "out" / f"{NAME}.labels.json"
    return SavedLabels.read(path).steps if path.exists() else []


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    with reviewing(folder) as (process, address):
        yield folder, process, address


@pytest.fixture
def tab(running, page):
    """The page with no labels."""
    address = running[2]
    while (state := requests.get(f"{address}state").json())["steps"]:
        requests.post(f"{address}undo", json=state).raise_for_status()
    page.goto(address)
    press(page)
    return page


def press(page, *keys):
    """Press keys at a person's pace, and return the time of the beat that is then in question."""
    page.wait_for_selector("body[aria-busy=false]", state="attached")
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_selector("body[aria-busy=false]")
    return float(page.get_attribute("body", "data-time"))


def in_view(page):
    return page.evaluate("strip.layout.xaxis.range")


def counts(page):
    return dict(zip(CLASSES, map(int, re.findall(r"\d+", page.inner_text("#counts"))), strict=True))


def test_each_key_saves_its_label_and_z_takes_it_back(running, tab):
    before, asked = counts(tab), [press(tab)]
    asked += [press(tab, key) for key in ("n", "S", "v", "f", "q", "x", "Space")]
    assert len(set(asked)) == len(asked)
    labels = [*CLASSES, "not a beat", "skip"]
    saved = [(step.label, *step.times) for step in steps(running[0])]
    assert saved == list(zip(labels, asked, strict=False))
    assert sum(counts(tab).values()) == sum(before.values()) - 1
    assert [press(tab, "z") for _ in labels] == asked[-2::-1]
    assert counts(tab) == before and not steps(running[0])


def test_the_question_is_in_view_and_the_page_says_when_it_has_settled(tab):
    expect(tab.locator("#settled")).to_contain_text("Learning")
    for _ in range(25):
        time = press(tab)
        assert np.mean(in_view(tab)) == pytest.approx(time)
        press(tab, "nsvfqx"[TRUTH.classes_at(np.array([time]))[0]])
    expect(tab.locator("#settled")).to_contain_text("Settled · 25 beats labelled")


def test_a_held_key_labels_one_beat(running, tab):
    for _ in range(4):
        tab.keyboard.down("n")
        press(tab)
    assert len(steps(running[0])) == 1


def test_a_group_is_labelled_whole(running, tab):
    before = counts(tab)
    for _ in range(tab.locator("#groups button").count()):
        press(tab, "g")
        if (caption := tab.inner_text("#groups [aria-pressed=true]")).startswith("V"):
            break
    size = int(re.search(r"\d+", caption)[0])
    press(tab, "ArrowRight", "q")
    assert len(steps(running[0])[0].times) == size > 5 and counts(tab)["Q"] >= size
    press(tab, "Control+z")
    assert counts(tab) == before


def test_a_beat_is_added_by_keyboard_or_mouse(running, tab):
    total, question = sum(counts(tab).values()), press(tab)
    cursor = press(tab, "a")
    assert press(tab, "ArrowRight", "v") == pytest.approx(cursor + 0.02)
    assert sum(counts(tab).values()) == total + 1
    expect(tab.locator("#prompt")).to_contain_text("labelled V")
    assert press(tab, "ArrowLeft") == question

    (start, stop), box = in_view(tab), tab.locator("#strip").bounding_box()
    gap = TRUTH.times[TRUTH.times < question - 0.1][-2:].mean()
    tab.mouse.click(box["x"] + box["width"] * (gap - start) / (stop - start), box["y"] + 100)
    press(tab, "s")
    assert steps(running[0])[-1].times == [pytest.approx(gap, abs=0.02)]


def test_the_recording_scrolls_and_zooms(tab):
    question = press(tab, "0")
    assert in_view(tab) == [0, 240]
    press(tab, "+", "Home", "PageDown")
    assert in_view(tab) == [96, 216]
    tab.hover("#strip")
    tab.mouse.wheel(0, -400)
    tab.wait_for_function("() => strip.layout.xaxis.range[0] > 120")
    press(tab, "Escape")
    assert in_view(tab) == pytest.approx([question - 5, question + 5])
    assert {"N"} <= set(tab.locator("#strip .textpoint").all_text_contents())


def test_a_key_never_labels_a_beat_that_is_out_of_view(running, tab):
    question = press(tab, "PageDown", "PageDown") if press(tab) < 120 else press(tab, "Home")
    assert press(tab, "v") == question and not steps(running[0])
    assert np.mean(in_view(tab)) == pytest.approx(question)


def test_names_stay_text(tab):
    assert tab.inner_text("h1") == NAME and not tab.locator("img").count()
    assert tab.locator("#strip .annotation-text").all_text_contents() == [LEAD]


def test_a_stale_tab_saves_nothing(running, tab):
    state = requests.get(f"{running[2]}state").json()
    requests.post(f"{running[2]}answer", json=state | {"label": "N", "time": state["question"]})
    press(tab, "v")
    expect(tab.locator("#message")).to_contain_text("another tab")
    assert [step.label for step in steps(running[0])] == ["N"]


def test_only_its_own_page_is_answered(running):
    folder, process, address = running
    sockets = psutil.Process(process.pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    before, state = steps(folder), requests.get(f"{address}state").json()
    answer, own = state | {"label": "V", "time": 5}, f"http://{urlsplit(address).netloc}"
    for url, headers in (
        (address, {"Origin": "http://other.example"}),
        (address, {"Origin": "null"}),
        (address, {"Host": "other.example"}),
        (address, {"Sec-Fetch-Site": "same-site"}),
        (f"{own}/", {}),
        (f"{own}/guessed/", {}),
    ):
        assert requests.get(f"{url}state", headers=headers).status_code == 403
        assert requests.post(f"{url}answer", json=answer, headers=headers).status_code == 403
    for bad in ({"time": 241}, {"time": -1}, {"label": "Z"}, {"group": 10**6}):
        revision = requests.get(f"{address}state").json()["revision"]
        reply = requests.post(f"{address}answer", json=answer | bad | {"revision": revision})
        assert reply.status_code in (409, 422)
    assert steps(folder) == before


def test_a_second_review_of_the_recording_is_refused(running):
    with pytest.raises(fed_ecg.FedEcgError, match="another review"):
        fed_ecg.review(running[0] / f"{NAME}.csv", running[0] / "out", fs=FS, oracle=TRUTH)


def test_labels_survive_a_reload_and_a_kill_and_reach_the_outputs(page, tmp_path):
    with reviewing(tmp_path) as (_, address):
        page.goto(address)
        first, following = press(page), press(page, "q", "n")
        page.reload()
        assert press(page) == following
    press(page, "n")
    expect(page.locator("#message")).to_contain_text("has stopped")

    with reviewing(tmp_path) as (process, address):
        page.goto(address)
        assert press(page) == following
        page.get_by_role("button", name="Finish").press("Enter")
        assert process.wait(120) == 0
    beats = pd.read_csv(tmp_path / "out" / f"{NAME}.csv")
    assert beats["reviewed"].sum() == 2
    assert beats["class"][np.isclose(beats["time_s"], first, rtol=0, atol=0.001)].tolist() == ["Q"]
    assert "2 reviewed" in fed_ecg.load_model(tmp_path / "out" / f"{NAME}.safetensors").trained_on


def test_ctrl_c_writes_the_outputs(tmp_path):
    with reviewing(tmp_path) as (process, address):
        requests.get(f"{address}state").raise_for_status()
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
    assert (tmp_path / "out" / f"{NAME}.html").exists()
