"""`run` and `compare` as users call them: inputs, outputs and errors."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tomli_w
import wfdb
from cohorts import contents, small_config, write_patients

import fed_ecg
from fed_ecg.config import BUILT_IN, Settings, load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.annotations import beats_of, read_annotations
from fed_ecg.recordings.databases import DS2
from fed_ecg.recordings.synthetic import write_synthetic_patient


def command(*arguments, **options):
    line = [sys.executable, "-m", "fed_ecg", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    result = command("run", "--config", "demo", "--out", out)
    assert result.returncode == 0, result.stderr
    return out, result.stdout, json.loads((out / "metrics.json").read_text())


def test_the_demo_learns_and_says_that_it_is_synthetic(demo):
    out, printed, metrics = demo
    assert all(metrics[x]["f1"] > max(70, metrics["public"][x]["f1"]) for x in "SVF")
    assert metrics["synthetic"] and "SYNTHETIC" in printed
    for path in (out / "models").iterdir():
        assert "synthetic" in fed_ecg.load_model(path).trained_on


def test_the_demo_shows_what_federation_adds_to_training_alone(demo):
    _, printed, metrics = demo
    assert metrics["public"]["errors"] > metrics["alone"]["errors"] > 1.5 * metrics["errors"]
    for name, figures in [*((x, metrics[x]) for x in ("public", "alone")), ("federated", metrics)]:
        assert re.search(rf"\| {name} +\| +{figures['errors']} \|", printed)
    assert metrics["verdict"]["reason"] in printed


def test_the_control_is_a_federation_of_one(tmp_path):
    rounds = {"control": True, "server_rate": 1, "server_momentum": 0, "limit": 1}
    config = small_config(
        tmp_path, "demo", rounds=rounds, guard={"enabled": False}, pretraining={"steps": 2}
    )
    metrics = fed_ecg.run(config, clients=write_patients(tmp_path / "p", 1), out=tmp_path / "out")
    assert metrics["alone"]["confusion"] == metrics["confusion"] != metrics["public"]["confusion"]


def test_a_run_leaves_its_files(demo):
    out, _, metrics = demo
    patients = set(metrics["patients"])
    assert {path.stem for path in out.glob("annotations/*.fed")} == patients
    assert {path.stem for path in out.glob("models/*")} == {"public", "shared", *patients}
    assert load_config(out / "config.toml") == load_config(
        "demo", patients={"count": len(patients)}
    )


def test_the_report_in_a_browser(demo, page):
    out, _, metrics = demo
    page.goto((out / "report.html").as_uri())
    assert "SYNTHETIC" in page.locator(".notice").inner_text()
    assert (
        f"{metrics['V']['f1']:.1f}" in page.locator("#classes tr", has_text="V").last.inner_text()
    )
    assert page.locator("#patients tbody tr").count() == len(metrics["patients"])
    assert f"Alone {metrics['alone']['errors']} errors" in page.text_content("#control")
    assert metrics["verdict"]["reason"] in page.inner_text("#verdict")
    assert page.get_by_text("V, right").is_visible()


def test_an_earlier_run_is_not_overwritten(demo):
    out, before = demo[0], contents(demo[0] / "models")
    result = command("run", "--config", "demo", "--out", out)
    assert (
        result.returncode == 1 and "not empty" in result.stderr and "Traceback" not in result.stderr
    )
    assert contents(out / "models") == before


def test_help_and_a_bad_option_import_nothing_heavy():
    for arguments in (["--help"], ["run", "--engine", "steam"], ["run", "--config", "none"]):
        line = [sys.executable, "-X", "importtime", "-m", "fed_ecg", *arguments]
        imported = {
            row.split()[-1]
            for row in subprocess.run(line, capture_output=True, text=True).stderr.split("\n")
            if row
        }
        assert "typer" in imported and not imported & {"torch", "neurokit2", "ray"}


def test_the_figures_are_those_of_the_annotation_files(tmp_path):
    clients = write_patients(tmp_path / "clients")
    config = small_config(
        tmp_path, "public", patients={"test_minutes": 1}, pretraining={"steps": 5}
    )
    metrics = fed_ecg.run(config, clients=clients, out=tmp_path / "out")
    for name, figures in metrics["patients"].items():
        truth = read_annotated(clients / name).beats.between(120, 180)
        found = beats_of(read_annotations(tmp_path / "out/annotations" / f"{name}.fed"), 0)
        assert np.array_equal(found.times, truth.times)
        assert (figures["beats"], figures["errors"]) == (
            len(truth),
            sum(found.classes != truth.classes),
        )
        assert figures["errors"] > 0


def test_the_seed_decides_the_models_and_the_cache_does_not(tmp_path, monkeypatch):
    def models(name, seed):
        fed_ecg.run(small_config(tmp_path), seed=seed, out=tmp_path / name)
        return contents(tmp_path / name / "models")

    monkeypatch.setenv("FED_ECG_CACHE", str(tmp_path / "cache"))
    assert models("cold", 1) == models("warm", 1) != models("other", 2)


def test_a_changed_signal_is_not_served_from_the_cache(tmp_path):
    clients, config = write_patients(tmp_path / "clients", count=1), small_config(tmp_path, "local")
    fed_ecg.run(config, clients=clients, out=tmp_path / "before")
    samples = np.fromfile(clients / "p0.dat", "<i2")
    samples[5000:6000] //= 2
    samples.tofile(clients / "p0.dat")
    fed_ecg.run(config, clients=clients, out=tmp_path / "after")
    before, after = (contents(tmp_path / name / "models") for name in ("before", "after"))
    assert before["public.safetensors"] == after["public.safetensors"]
    assert before["p0.safetensors"] != after["p0.safetensors"]


def test_one_lead_and_segments_make_patients(tmp_path):
    clients = write_patients(tmp_path / "clients")
    wfdb.write_record(
        clients / "p0", wfdb.read_record(clients / "p0", layout="uniform", channels=[1])
    )
    (clients / "whole.hea").write_text("whole/1 2 250 45000\np1 45000\n")
    (clients / "p1.atr").rename(clients / "whole.atr")
    metrics = fed_ecg.run(small_config(tmp_path), clients=clients, out=tmp_path / "out")
    assert list(metrics["patients"]) == ["p0", "whole"]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4 * 2])


@pytest.mark.parametrize(
    ("damage", "settings", "message"),
    [
        (lambda p: (p / "p1.hea").unlink(), {}, "put p1.hea beside it"),
        (lambda p: (p / "RECORDS").write_text("p0\np1\np2\n"), {}, "p2 is missing"),
        (lambda p: (p / "p1.dat").unlink(), {}, "p1"),
        (lambda p: cut_short(p / "p1.dat"), {}, "p1.*truncated"),
        (lambda p: cut_short(p / "p1.atr"), {}, "p1.atr is truncated"),
        (lambda p: (p / "p1.hea").write_text("nonsense"), {}, "p1"),
        (lambda p: (p / "P9.HEA").write_text(""), {}, "P9"),
        (lambda p: (p / "p1.dat").write_bytes(bytes(180_000)), {}, "p1 is flat"),
        (lambda p: write_synthetic_patient(p / "shared", 7, 180), {}, "shared.*rename"),
        (shutil.rmtree, {}, "no folder"),
        (None, {"train_minutes": 4}, r"p0 lasts 3.0 minutes.*\(X\)"),
        (None, {"test_minutes": 2}, r"p0.*\(X\).*\(Y\).*overlap"),
        (None, {"count": 3}, r"\(N\) is more than the 2"),
        (None, {"lead": "aVF"}, "aVF"),
    ],
)
def test_bad_records_are_named_before_any_work(tmp_path, damage, settings, message):
    clients = write_patients(tmp_path / "clients")
    if damage:
        damage(clients)
    with pytest.raises(FedEcgError, match=message):
        fed_ecg.run(
            small_config(tmp_path, patients=settings), clients=clients, out=tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[rounds]\nlimt = 3", "unknown setting rounds.limt"),
        ("[personal]\ngamma = 5.5", "personal.gamma = 5.5"),
        ("[rounds]\nthreshold = nan", "rounds.threshold"),
        ("[rounds]\nthreshold = 0", "rounds.threshold"),
        ("[pretraining]\nepochs = -1", "pretraining.epochs"),
        ("[patients]\ncount = true", "patients.count"),
        ("[patients]\ntest_from_minute = 2", "overlaps"),
        ("[patients]\ntrain_minutes = 0", "rounds.limit = 0"),
        ('[architecture]\nfeatures = "window"', "needs the"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "best"', "no config best"),
        ("seed = ", "not valid"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(FedEcgError, match=message):
        load_config(tmp_path / "mine.toml")


def test_every_built_in_config_survives_being_written(tmp_path):
    for path in BUILT_IN.glob("*.toml"):
        (tmp_path / "copy.toml").write_text(load_config(path.stem).to_toml())
        assert load_config(tmp_path / "copy.toml") == load_config(path.stem)


def test_a_config_with_every_main_section_still_inherits(tmp_path):
    changes = {
        "architecture": {"features": "relative", "network": "leadwise"},
        "pretraining": {"steps": 100},
        "personal": {"steps": 10},
        "rounds": {"limit": 2},
    }
    (tmp_path / "default.toml").write_text(tomli_w.dumps(changes))
    assert load_config(tmp_path / "default.toml") == load_config("default", **changes)


def test_default_sets_nothing_that_a_written_config_could_not_unset():
    default = load_config("default")
    for settings in (default, *(part for _, part in default if isinstance(part, Settings))):
        optional = (name for name, f in type(settings).model_fields.items() if f.default is None)
        assert all(getattr(settings, name) is None for name in optional)


def test_baselines_have_the_features_network_and_pretraining_of_default():
    default = load_config("default")
    for baseline in map(load_config, ("public", "local", "fedavg", "pooled")):
        assert (baseline.architecture, baseline.pretraining) == (
            default.architecture,
            default.pretraining,
        )


def test_compare_reports_the_runs_that_it_made(tmp_path):
    configs = [
        small_config(tmp_path, base, pretraining={"steps": 5}) for base in ("public", "local")
    ]
    result = command("compare", *configs, "--seeds", 2, "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    runs = sorted((tmp_path / "out").glob("small-local-seed*/metrics.json"))
    errors = [json.loads(path.read_text())["errors"] for path in runs]
    row = json.loads((tmp_path / "out/comparison.json").read_text())["configs"]["small-local"]
    assert len(errors) == 2 and row["errors"]["mean"] == np.mean(errors)
    assert (
        row["errors"]["interval"][0] <= row["errors"]["change"] <= row["errors"]["interval"][1] < 0
    )
    assert "| small-local" in result.stdout and "SYNTHETIC" in result.stdout


def test_a_public_record_is_refused_as_a_patient(mitdb, tmp_path):
    for path in mitdb.glob("114.*"):
        shutil.copy(path, tmp_path)
    with pytest.raises(FedEcgError, match="public record 114"):
        fed_ecg.run(data=mitdb, clients=tmp_path, out=tmp_path / "out")


@pytest.mark.slow
def test_default_scores_every_beat_of_ds2_and_holds_its_floor(mitdb, tmp_path):
    metrics = fed_ecg.run(data=mitdb, out=tmp_path)
    assert tuple(metrics["patients"]) == DS2
    assert np.sum(metrics["confusion"], axis=1)[:5].tolist() == [36_926, 1_608, 2_686, 288, 7]
    assert metrics["errors"] < 900 and metrics["S"]["f1"] > 78 and metrics["V"]["f1"] > 96


def test_an_unusable_out_is_refused_before_training(tmp_path):
    (tmp_path / "notes.txt").write_text("keep")
    with pytest.raises(FedEcgError, match="--out"):
        fed_ecg.run(small_config(tmp_path), out=tmp_path / "notes.txt/run")
    result = command("pretrain", "--config", "demo", "--out", tmp_path / "notes.txt")
    assert "no model" in result.stderr and (tmp_path / "notes.txt").read_text() == "keep"
