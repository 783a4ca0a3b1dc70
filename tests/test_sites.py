"""Clients that hold many recordings: `--sites`, `--test`, the benchmark and their comparison."""

import json
import shutil

import numpy as np
import pytest
from cohorts import contents, sites_config, small_config, write_patients, write_sites, write_strips

import fed_ecg
from fed_ecg import FedEcgError
from fed_ecg.config import load_config
from fed_ecg.federation.simulation.dealing import LACKING
from fed_ecg.federation.simulation.plan import Choices, make_plan
from fed_ecg.recordings.annotations import write_rhythm_changes
from fed_ecg.recordings.folders import recordings_in
from fed_ecg.recordings.formats import read_recording
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient
from fed_ecg.reports.tables import comparison_table, run_table
from fed_ecg.scoring.site_comparison import compare_sites
from fed_ecg.scoring.sites import TASKS, analyses, score_models

NAMES = ["<b>clinic", "lab"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two sites, test patients, and a run of them in out/."""
    folder = tmp_path_factory.mktemp("sites")
    write_sites(folder / "sites", *NAMES)
    write_strips(folder / "test", range(400, 404))
    write_synthetic_patient(folder / "test/whole", 410, 70)
    run(folder, folder / "out", test=folder / "test")
    return folder


def run(folder, out, **options):
    return fed_ecg.run(sites_config(folder), sites=folder / "sites", out=out, **options)


def metrics_in(out):
    return json.loads((out / "metrics.json").read_text())


def write_table(path, seed, seconds, labelled_seconds):
    """Write a patient as text, with labels beside it."""
    signal, beats = synthetic_patient(seed, seconds)
    rows = np.c_[np.arange(len(signal)) / FS, signal]
    np.savetxt(path, rows, "%.3f", ",", header="time_s,II,V1", comments="")
    beats = beats.between(0, labelled_seconds)
    lines = (f"{t},{'NSVFQ'[c]}\n" for t, c in zip(beats.times, beats.classes, strict=True))
    path.with_suffix(".labels.csv").write_text("time_s,class\n" + "".join(lines))
    return beats


def test_a_run_leaves_a_model_and_a_list_to_review_for_each_site(folder):
    models = {path.stem: fed_ecg.load_model(path) for path in folder.glob("out/models/*")}
    assert set(models) == {"public", "shared", *NAMES}
    assert len({model.digest for model in models.values()}) == 4
    assert models["shared"].fingerprints == models["public"].fingerprints
    assert "unread" in (folder / "out/sites" / NAMES[0] / "review-next.csv").read_text()
    assert load_config(folder / "out/config.toml") == load_config(sites_config(folder))


def test_the_figures_are_those_of_analyze(folder):
    files = [file for file in recordings_in(folder / "test") if file.finding]
    for name, figures in metrics_in(folder / "out")["tests"]["site"]["sites"].items():
        model = folder / f"out/models/{name}.safetensors"
        wrong = [fed_ecg.analyze(x.path, model=model).finding != x.finding for x in files]
        assert figures["wrong_strips"] == sum(wrong) and "beat_errors" in figures


def test_a_recording_prepared_once_is_read_as_analyze_reads_it(folder):
    models = [fed_ecg.load_model(), fed_ecg.load_model(folder / "out/models/lab.safetensors")]
    path = folder / "test/whole.hea"
    for model, ours in zip(models, analyses(models, read_recording(path)), strict=True):
        theirs = fed_ecg.analyze(path, model=model)
        np.testing.assert_equal(vars(ours.beats), vars(theirs.beats))
        assert (ours.episodes, ours.finding) == (theirs.episodes, theirs.finding)


def test_only_what_labels_cover_is_scored(tmp_path):
    beats = write_table(tmp_path / "part.csv", 3, 60, 20)
    write_synthetic_patient(tmp_path / "vf", 4, 30)
    write_rhythm_changes(tmp_path / "vf.atr", [(0, "(N"), (10 * FS, "(VF"), (22 * FS, "(N")], FS)
    (figures,) = score_models([fed_ecg.load_model()], recordings_in(tmp_path), TASKS)
    assert figures["beat_errors"] < len(beats) / 4 and "wrong_strips" not in figures
    assert (figures["wrong_seconds"], figures["VF_f1"]) == (12, 0)


def test_no_test_label_changes_a_model_and_held_out_labels_are_called_so(folder, tmp_path):
    metrics = run(folder, tmp_path)
    assert contents(tmp_path / "models") == contents(folder / "out/models")
    assert metrics["sites"][NAMES[0]]["recordings"]["held_out"] and not metrics["tests"]
    assert "held-out labels. They are no test" in run_table(metrics)
    assert metrics["verdict"]["reason"] in run_table(metrics)


def test_the_report_in_a_browser(folder, page):
    page.goto((folder / "out/report.html").as_uri())
    assert metrics_in(folder / "out")["verdict"]["reason"] in page.inner_text("#verdict")
    rows = page.locator("table.sites").first.locator("tbody th")
    assert rows.all_inner_texts() == ["public", "shared", *NAMES]


def test_a_config_without_rhythms_says_which_sites_teach_nothing(folder, tmp_path):
    metrics = fed_ecg.run(small_config(tmp_path), sites=folder / "sites", out=tmp_path / "out")
    (note,) = metrics["notes"]
    assert f"at {NAMES[0]}." in note and "only beat labels teach" in note
    assert [site["model"] for site in metrics["sites"].values()] == ["shared", "its own"]


def copy_record(source, folder):
    for path in source.parent.glob(f"{source.name}.*"):
        shutil.copy(path, folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: (p / "sites/new").mkdir(), "new holds no recording"),
        (lambda p: (p / "sites/lab").rename(p / "sites/Shared"), "Shared.*rename"),
        (lambda p: (p / "sites/lab/p0.atr").write_bytes(b"\0\1"), "p0.atr is truncated"),
        (lambda p: copy_record(p / "sites/lab/p1", p / "test"), "test.p1.hea has the signal of"),
        (lambda p: write_synthetic_patient(p / "test/x", 0, 120), "public model has learnt"),
        (
            lambda p: [(p / "test" / x).unlink() for x in ("whole.atr", "REFERENCE.csv")],
            "no labels",
        ),
    ],
)
def test_a_bad_folder_is_named_before_any_work(folder, tmp_path, damage, message):
    for name in ("sites", "test"):
        shutil.copytree(folder / name, tmp_path / name)
    damage(tmp_path)
    with pytest.raises(FedEcgError, match=message):
        run(tmp_path, tmp_path / "out", test=tmp_path / "test")
    assert not (tmp_path / "out").exists()


def test_options_that_dont_fit_are_refused(folder):
    for options, message in [
        ({"sites": folder / "test"}, "no subfolder"),
        ({"test": folder / "test"}, "give --sites too"),
        ({"sites": folder / "sites", "clients": folder / "test"}, "give one of them"),
    ]:
        with pytest.raises(FedEcgError, match=message):
            fed_ecg.run(sites_config(folder), **options)


def test_clients_of_any_format_are_scored_if_labelled_to_their_end(tmp_path):
    clients = write_patients(tmp_path / "clients", count=1)
    beats = write_table(clients / "text.csv", 5, 180, 180)
    write_table(clients / "part.csv", 6, 100, 40)
    write_synthetic_patient(clients / "ward/bed", 7, 60)
    metrics = fed_ecg.run(small_config(tmp_path), clients=clients, out=tmp_path / "out")
    assert (list(metrics["patients"]), list(metrics["sites"])) == (["p0", "text"], ["part", "ward"])
    assert metrics["patients"]["text"]["beats"] == len(beats.between(90, 180))
    assert "Not scored" in run_table(metrics) and metrics["notes"][0].endswith("part, ward.")


def test_pretraining_takes_any_labels_and_names_no_private_recording(folder, tmp_path, caplog):
    model = fed_ecg.pretrain(small_config(tmp_path), also=[folder / "sites"])
    assert "only beat labels teach" in caplog.text
    assert model.trained_on.endswith("; 2 other labelled recordings")
    assert "p0" not in model.fingerprints
    taught = fed_ecg.pretrain(sites_config(tmp_path), also=[folder / "test"])
    assert taught.trained_on.endswith("; 5 other labelled recordings")


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    """Stand-ins for the public databases, laid out as on PhysioNet."""
    data = tmp_path_factory.mktemp("databases")
    strips = write_strips(data / "challenge-2017/1.0.0/training2017", range(500, 536))
    shutil.copy(strips / "REFERENCE.csv", strips / "REFERENCE-original.csv")
    alarms = write_strips(data / "challenge-2015/1.0.0/training", range(600, 612))
    (alarms / "REFERENCE.csv").unlink()
    (alarms / "ALARMS").write_text("".join(f"s{n},Asystole,0\n" for n in range(600, 612)))
    for index, name in enumerate(["mitdb", "svdb", "vfdb", "cudb"]):
        for seed in range(700 + 10 * index, 703 + 10 * index):
            write_synthetic_patient(record := data / name / "1.0.0" / f"r{seed}", seed, 30)
            if name in ("vfdb", "cudb"):
                write_rhythm_changes(record.with_suffix(".atr"), [(0, "(N"), (5000, "(VF")], FS)
    write_synthetic_patient(data / "cudb/1.0.0/old/r730", 730, 30)
    for each in (strips, alarms):
        (each / "RECORDS").write_text("\n".join(path.stem for path in each.glob("*.hea")))
    return data


def test_the_databases_are_dealt_alike_wherever_they_are_found(databases, tmp_path, monkeypatch):
    def dealt(data):
        plan = make_plan(Choices(sites_config(tmp_path), data=data))
        return plan.clients, plan.tests

    monkeypatch.delenv("FED_ECG_DATA", raising=False)
    for name in ("download", "download_archive"):
        monkeypatch.setattr(
            f"fed_ecg.recordings.databases.{name}",
            lambda db, inner, *_: databases / db / "1.0.0" / (inner if "chall" in db else ""),
        )
    monkeypatch.setattr("fed_ecg.recordings.databases._listed", lambda _: [])
    sites, tests = dealt(databases)
    assert (sites, tests) == dealt(databases / "mitdb/1.0.0") == dealt(None)
    paths = [file.path for each in (*sites, *tests.values()) for file in each.files]
    assert len(paths) == len(set(paths)) == 36 + 12 + 9
    with pytest.raises(FedEcgError, match="no records in strips"):
        dealt(tmp_path)


def test_the_benchmark_scores_each_kind_of_site_on_its_own_task(databases, tmp_path):
    config = sites_config(tmp_path, "sites-local", sites={"most_recordings": 3})
    tests = fed_ecg.run(config, data=databases, out=tmp_path / "out")["tests"]
    assert {kind: list(test["public"]) for kind, test in tests.items()} == {
        "clinic": ["wrong_strips", "strip_score", "AF_f1"],
        "lab": ["beat_errors", "S_f1", "V_f1"],
        "ward": ["wrong_seconds", "VT_or_VF_f1", "VF_f1", "alarm_score"],
    }
    assert all(name.startswith(kind) for kind, test in tests.items() for name in test["sites"])


def test_the_baselines_start_from_the_same_model():
    def start(config):
        return config.architecture, config.pretraining, config.rhythms.pretraining, config.sites

    assert len({start(load_config(x)) for x in ("sites", "sites-local", "sites-pooled")}) == 1


def test_the_comparison_counts_the_gap_and_the_worst_site():
    def one(*sites):
        rows = ({"wrong_strips": wrong, "AF_f1": f1} for wrong, f1 in sites)
        own = dict(zip(["clinic-01", "clinic-no-af"], rows, strict=True))
        tests = {"clinic": {"public": {"wrong_strips": 200}, "sites": own}}
        return {"synthetic": False, "tests": tests}

    runs = {
        "together": [one((60, 80), (50, 70)), one((70, 82), (60, 76))],
        "alone": [one((60, 75), (140, None))] * 2,
        "pooled": [one((50, 85), (50, 85))] * 2,
    }
    comparison = compare_sites(runs, "alone", "pooled", LACKING) | {"seeds": [0, 1]}
    assert [cell.strip() for cell in comparison_table(comparison).split("\n")[2].split("|")] == [
        *("", "2 clinics", "Wrong strips", "200.0", "100.0", "60.0", "50.0", "80 %"),
        *("+5.0 on 60.0 (clinic-01)", "clinic-no-af: AF F1 73.0 (alone 0.0), others 81.0", ""),
    ]


def test_a_comparison_goes_on_where_it_stopped(folder, tmp_path):
    configs = [sites_config(tmp_path, x) for x in ("sites", "sites-local", "sites-pooled")]
    options = {"sites": folder / "sites", "out": (out := tmp_path / "out")}
    first = fed_ecg.compare(configs, [0], **options)
    assert (first["against"], first["pooled"]) == ("small-sites-local", "small-sites-pooled")
    assert "held-out labels" in comparison_table(first)

    kept = out / "small-sites-seed0/metrics.json"
    written = kept.stat().st_mtime_ns
    (out / "small-sites-local-seed0/metrics.json").unlink()
    assert fed_ecg.compare(configs, [0], **options) == first
    assert kept.stat().st_mtime_ns == written
    with pytest.raises(FedEcgError, match="other settings or recordings"):
        fed_ecg.compare(configs, [0], **options, test=folder / "test")
