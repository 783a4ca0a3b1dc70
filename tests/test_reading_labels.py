"""Label tables as people type them, and WFDB annotations."""

import numpy as np
import pytest

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.recording import CLASSES, Beats, N, S, V


def read(folder, text):
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    beats = read_labels(folder / "labels.csv", folder / "a.edf", 200)
    return beats.times.tolist(), "".join(CLASSES[index] for index in beats.classes)


@pytest.mark.parametrize(
    "text",
    [
        "time_s,class\n0.5,N\n2,V\n61.25,S\n",
        "0.5,n\n2,v\n61.25,s",
        "\ufeffMy labels\r\n\r\nTime (s);Class\r\n0,5;N\r\n;\r\n2;V\r\n61,25;S\r\n;\r\n",
        "time_s, class\n 0.5 , N \n# checked\n2, V\n61.25, S\n",
        "time_s,class\n0,5,N\n2,V\n61,25,S\n",
        "0,5 N\n2,0 V\n61,25 S\n",
        "time class\n0.5 L\n1 +\n2  E\n61.25 A\n",
        "class\tnote\ttime_s\nS\t\t61.25\nN\tfine\t0.5\nV\t\t2\nV\t\t2.0\n\t\t70\n",
        "time_s,class,confidence\n0.5,N,0.9\n2,V,1\n61.25,S,0.5\n",
        "time,label\n0:00.5,Normal\n0:02,PVC\n0:01:01.25,pac\n",
        "time_ms,class\n500,N\n2000,V\n61250,S\n",
        "# sample,symbol\n100,N\n400,V\n12250,A\n",
        "Sekunden;Art\n0,5;N\n2;V\n61,25;S\n",
        "   Time  Sample #  Type\n0:00.500  100  N\n0:02.000  400  V\n1:01.250 12250 A\n",
    ],
)
def test_tables(tmp_path, text):
    assert read(tmp_path, text) == ([0.5, 2, 61.25], "NVS")


@pytest.mark.parametrize(
    ("symbols", "classes"), [("nfv", "NFV"), ("Nnf", "NNF"), ("N/fn", "NQQS"), ("nna", "NNS")]
)
def test_n_and_f_are_wfdb_symbols_only_among_others(tmp_path, symbols, classes):
    assert read(tmp_path, "".join(f"{i},{s}\n" for i, s in enumerate(symbols)))[1] == classes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time_s,class\n1,N\n\n2,W\n", "line 4 .* unknown class"),
        ("time_s,class\n1,N\nsoon,V\n", "line 3 .* no time"),
        ("time_s,class\n-1,N\n", "line 2 .* no time"),
        ("time_s,class\n1,N\n1,V\n", "line 3 .* second class"),
        ("time_s,class\n", "labels no beat"),
        ("", "labels no beat"),
    ],
)
def test_bad_tables_name_the_line(tmp_path, text, message):
    with pytest.raises(FedEcgError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("recording", ["a", "a.hea", "a.dat", "a.edf"])
def test_annotations_by_annotator_or_file(tmp_path, recording):
    write_annotations(tmp_path / "a.atr", Beats(np.array([0.5, 2, 3]), np.array([N, V, S])), 200)
    for source in ("atr", tmp_path / "a.atr"):
        beats = read_labels(source, tmp_path / recording, 200)
        assert (beats.times.tolist(), beats.classes.tolist()) == ([0.5, 2, 3], [N, V, S])


@pytest.mark.parametrize("source", ["qrs", "absent.csv"])
def test_absent_labels(tmp_path, source):
    with pytest.raises(FedEcgError, match=f"there is no .*{source}"):
        read_labels(source, tmp_path / "a.hea", 200)
