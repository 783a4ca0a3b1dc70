"""WFDB, EDF and BDF files, arrays, and the choice of leads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import edfio
import numpy as np
import pytest

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings import edf, wfdb_records
from fed_ecg.recordings.formats import array_recording, read_recording
from fed_ecg.recordings.gaps import is_blank
from fed_ecg.recordings.leads import choose_leads

COUNTS = np.random.default_rng(0).integers(-2000, 2000, (2000, 2))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(edf, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(wfdb_records, "BLOCK_SAMPLES", 1500)


def assert_holds(recording, expected):
    assert recording.length == len(expected)
    for start, stop in ((0, len(expected)), (333, 1501), (1001, 1002), (5, 5)):
        block = recording.read(start, stop)
        assert block.dtype == np.float32
        np.testing.assert_allclose(block, expected[start:stop], atol=1e-3)
    for start in range(0, len(expected), 50):
        for stop in (start + 50, start + 51):
            assert is_blank(recording, start, stop) == np.isnan(expected[start:stop]).all()


@pytest.mark.parametrize(
    ("names", "lead", "chosen"),
    [
        (["V5", "MLII"], None, [1, 0]),
        (["I", "II", "III"], None, [1, 0]),
        (["V5", "V2"], None, [0, 1]),
        (["RESP", "PLETH", "V", "ABP", "II"], None, [4, 2]),
        (["EEG Fpz-Cz", "C3-A2", "EMG II", "Chest", "EKG"], None, [4]),
        (["ECG quality", "ECG_HR", "ecgChest", "ECG LeadII"], None, [3, 2]),
        (["accX", "Marker", "A1"], None, [2]),
        (["ECG", "mystery"], None, [0]),
        (["ECG I", "ECG II", "Resp"], "i", [0, 1]),
        (["A1", "A2"], "a2", [1]),
        (["Resp", "EEG"], "2", [1]),
    ],
)
def test_choice_of_leads(names, lead, chosen):
    assert choose_leads(names, lead) == chosen


@pytest.mark.parametrize(
    ("names", "lead"), [(["A1", "A2"], None), (["Resp", "SpO2"], None), (["MLII", "V1"], "V5")]
)
def test_an_unclear_choice_lists_the_channels(names, lead):
    with pytest.raises(FedEcgError, match=f"--lead.*{names[0]}, {names[1]}"):
        choose_leads(names, lead)


def write_record(folder, name, counts, signals=("16 II", "16 V1"), fs=200):
    lines = [f"{name} {len(signals)} {fs} {len(counts)}"]
    for signal in signals:
        layout, _, label = signal.partition(" ")
        lines.append(f"{name}.dat {layout} 1(0)/mV 16 0 0 0 0 {label}".strip())
    (folder / f"{name}.hea").write_text("\n".join(lines) + "\n")
    counts.astype("<i2").tofile(folder / f"{name}.dat")


@pytest.mark.parametrize("name", ["a", "a.hea", "a.dat"])
def test_wfdb_by_any_of_its_names(tmp_path, name):
    write_record(tmp_path, "a", COUNTS, ("16 V1", "16 MLII"))
    recording = read_recording(tmp_path / name)
    assert (recording.name, recording.fs, recording.leads) == ("a", 200, ("MLII", "V1"))
    assert_holds(recording, COUNTS[:, ::-1])


def test_wfdb_without_names_or_length(tmp_path):
    write_record(tmp_path, "a", COUNTS)
    (tmp_path / "a.hea").write_text("a 2 200\na.dat 16 1\na.dat 16 1\n")
    assert_holds(read_recording(tmp_path / "a"), COUNTS)


def test_wfdb_with_several_rates_keeps_the_rate_of_the_ecg(tmp_path):
    frames = np.column_stack([COUNTS[:500, 1], COUNTS[:, 0].reshape(500, 4), COUNTS[:500, 1]])
    write_record(tmp_path, "a", frames, ("16 Resp", "16x4 II", "16 V"), fs=62.5)
    recording = read_recording(tmp_path / "a")
    assert (recording.fs, recording.leads) == (250, ("II",))
    assert_holds(recording, COUNTS[:, :1])


def test_wfdb_segments_of_one_layout(tmp_path):
    write_record(tmp_path, "a", COUNTS[:900])
    write_record(tmp_path, "b", COUNTS[900:])
    (tmp_path / "all.hea").write_text("all/2 2 200 2000\na 900\nb 1100\n")
    assert_holds(read_recording(tmp_path / "all"), COUNTS)


def test_wfdb_segments_with_gaps_and_changing_channels(tmp_path):
    write_record(tmp_path, "a", COUNTS[100:900, ::-1], ("16 V1", "16 II"))
    write_record(tmp_path, "b", COUNTS[1200:], ("16 II", "16 Resp"))
    signals = "".join(f"~ 0 1(0)/mV 16 0 0 0 0 {name}\n" for name in ("Resp", "II", "V1"))
    (tmp_path / "layout.hea").write_text(f"layout 3 200 0\n{signals}")
    (tmp_path / "all.hea").write_text("all/5 3 200 2000\nlayout 0\n~ 100\na 800\n~ 300\nb 800\n")
    expected = COUNTS.astype(float)
    expected[:100] = expected[900:1200] = expected[1200:, 1] = np.nan
    assert_holds(read_recording(tmp_path / "all.hea"), expected)


def write_edf(path, **options):
    is_bdf = path.suffix.lower() == ".bdf"
    file, signal = (edfio.Bdf, edfio.BdfSignal) if is_bdf else (edfio.Edf, edfio.EdfSignal)
    scale = {"physical_range": (-3000, 5000), "digital_range": (-4000, 4000)}
    signals = [
        signal(np.zeros(250), 25, label="Resp", **scale),
        signal(COUNTS[:, 0].astype(float), 200, label="ECG I", **scale),
        signal(COUNTS[:, 1].astype(float), 200, label="ECG III", **scale),
    ]
    file(signals, patient=edfio.Patient(name="Jo_Doe"), **options).write(path)
    return path


@pytest.mark.parametrize("name", ["a.edf", "a.EDF", "a.bdf"])
@pytest.mark.parametrize("annotations", [None, [edfio.EdfAnnotation(1, None, "lights off")]])
def test_edf_and_bdf(tmp_path, name, annotations):
    recording = read_recording(write_edf(tmp_path / name, annotations=annotations))
    assert (recording.fs, recording.leads) == (200, ("ECG I", "ECG III"))
    assert_holds(recording, COUNTS)


def test_a_discontinuous_edf_has_gaps(tmp_path):
    path = write_edf(tmp_path / "a.edf", annotations=[edfio.EdfAnnotation(0, None, "start")])
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    for second in range(6, 10):
        content = content.replace(b"+%d\x14\x14\0\0\0" % second, b"+%d.5\x14\x14\0" % second)
    path.write_bytes(content)
    gap = np.full((100, 2), np.nan)
    assert_holds(read_recording(path), np.vstack([COUNTS[:1200], gap, COUNTS[1200:]]))


def test_an_edf_that_was_never_closed_is_read_to_its_last_whole_record(tmp_path):
    content = write_edf(tmp_path / "a.edf").read_bytes()
    (tmp_path / "a.edf").write_bytes(content[:236] + b"-1      " + content[244:-10])
    assert_holds(read_recording(tmp_path / "a.edf"), COUNTS[:1800])


@pytest.mark.parametrize(
    ("opened", "changed", "change", "message"),
    [
        ("a.edf", "a.edf", lambda content: content[:-10], "truncated"),
        ("a.edf", "a.edf", lambda content: b"Jo_Doe " * 99, "no valid EDF"),
        ("a.edf", "a.edf", lambda content: b"", "no valid EDF"),
        ("a.edf", "a.edf", None, "does not exist"),
        ("a", "a.dat", lambda content: content[:-10], "truncated"),
        ("a", "a.dat", None, r"no .*a\.dat"),
        ("a.dat", "a.hea", None, r"a\.hea"),
        ("a", "a.hea", lambda content: b"Jo_Doe was born\n", "damaged"),
        ("a", "a.hea", lambda content: b"", "damaged"),
        ("a", "a.hea", lambda content: content.replace(b" 200 ", b" 50 "), "50 Hz is outside"),
    ],
)
def test_damaged_files_name_their_fault_and_no_person(tmp_path, opened, changed, change, message):
    write_edf(tmp_path / "a.edf")
    write_record(tmp_path, "a", COUNTS)
    content = (tmp_path / changed).read_bytes()
    (tmp_path / changed).unlink()
    if change:
        (tmp_path / changed).write_bytes(change(content))
    with pytest.raises(FedEcgError, match=message) as error:
        read_recording(tmp_path / opened)
    assert "Doe" not in str(error.value)


@pytest.fixture
def formats(tmp_path):
    """A folder with the same two leads in each format."""
    write_record(tmp_path, "a", COUNTS)
    write_edf(tmp_path / "a.edf")
    table = np.column_stack([np.arange(len(COUNTS)) / 200, COUNTS])
    np.savetxt(tmp_path / "a.csv", table, "%g", ",", header="time_s,II,V1")
    return tmp_path


@pytest.mark.parametrize("name", ["a.hea", "a.edf", "a.csv"])
def test_threads_read_at_once(formats, name):
    recording, starts = read_recording(formats / name), range(0, 1500, 5)
    with ThreadPoolExecutor(8) as pool:
        blocks = list(pool.map(lambda start: recording.read(start, start + 500), starts))
    np.testing.assert_allclose(blocks, [COUNTS[start:][:500] for start in starts], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "unwanted"),
    [
        ("a.edf", {"scipy", "pandas", "wfdb"}),
        ("a.csv", {"scipy", "wfdb"}),
        ("a.hea", {"scipy", "fed_ecg.recordings.text.reader"}),
    ],
)
def test_a_format_imports_only_its_own_library(formats, name, unwanted):
    program = (
        "import pathlib, sys; from fed_ecg.recordings import annotations, formats, stream;"
        "formats.read_recording(pathlib.Path(sys.argv[1])).read(0, 9); print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", program, formats / name], text=True)
    assert not unwanted & set(imported.split())


def test_arrays():
    assert_holds(array_recording(COUNTS[:, 0].tolist(), 200), COUNTS[:, :1])
    assert_holds(array_recording(COUNTS, 200), COUNTS)
    assert_holds(array_recording(COUNTS, 200, leads=["Resp", "II"]), COUNTS[:, 1:])


@pytest.mark.parametrize(
    ("signal", "fs", "message"),
    [
        (COUNTS.T, 200, "shape"),
        ([], 200, "no samples"),
        (["a"], 200, "numbers"),
        (COUNTS, 50, "outside"),
        (COUNTS, np.nan, "outside"),
        (np.broadcast_to(np.float32(0), 15 * 86_400 * 100), 100, "limit is 14"),
    ],
)
def test_bad_arrays(signal, fs, message):
    with pytest.raises(FedEcgError, match=message):
        array_recording(signal, fs)


def test_the_swapped_leads_of_a_real_record(mitdb):
    recording = read_recording(mitdb / "114.dat")
    assert (recording.leads, recording.length) == (("MLII", "V5"), 650_000)
