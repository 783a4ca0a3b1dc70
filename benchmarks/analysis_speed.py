"""Time `analyze` and `monitor`, each beside its yardstick in the same run. Linux only.

python benchmarks/analysis_speed.py --data MITDB [--days 1 --days 7]
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
import typer

import fed_ecg
from fed_ecg.recordings.databases import DS1
from fed_ecg.recordings.wfdb_records import read_wfdb
from fed_ecg.reports.tables import table

FS = 360
STRIPS = 500
LIVE_CHUNK = FS // 4
PYTHON, FED_ECG = [sys.executable, "-c"], [sys.executable, "-m", "fed_ecg"]
STOCK = (
    "import sys, neurokit2, wfdb;"
    "record = wfdb.read_record(sys.argv[1], layout='expanded', channels=[0]);"
    "neurokit2.ecg_process(record.signals.values[0], 360)"
)


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float = 0


Row = tuple[str, Cost, str, Cost | None]  # the work and its cost, then its yardstick's


def of_call(work: Callable[[], object], repeats: int = 5) -> Cost:
    """Return the medians over the repeats."""
    clock = [(time.perf_counter(), time.process_time())]
    for _ in range(repeats):
        work()
        clock.append((time.perf_counter(), time.process_time()))
    return Cost(*np.median(np.diff(clock, axis=0), axis=0))


def of_command(command: list, folder: Path, repeats: int = 5, one_core: bool = False) -> Cost:
    """Return the medians. Memory is the peak resident size of the largest process."""
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] * one_core
    costs = []
    for _ in range(repeats):
        started = time.perf_counter()
        process = subprocess.Popen([*pinned, *command], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        cpu = usage.ru_utime + usage.ru_stime
        costs.append((time.perf_counter() - started, cpu, usage.ru_maxrss * 1024 / 1e6))
    return Cost(*np.median(costs, axis=0))


def write_record(record: Path, pieces: list[np.ndarray], count: int) -> None:
    """String so many two-lead pieces together as one WFDB record."""
    with record.with_suffix(".dat").open("wb") as file:
        for index in range(count):
            pieces[index % len(pieces)].tofile(file)
    lines = [f"{record.name} 2 {FS} {count * len(pieces[0])}"]
    lines += [f"{record.name}.dat 16 200/mV 16 0 0 0 0 {lead}" for lead in ("MLII", "V1")]
    record.with_suffix(".hea").write_text("\n".join(lines) + "\n")


def write_inputs(data: Path, folder: Path, days: list[float]) -> None:
    signals = (read_wfdb(data / name).read(0, 1800 * FS) for name in DS1[:10])
    halves = [np.rint(200 * signal).astype("<i2") for signal in signals]
    strips = [strip for half in halves for strip in np.split(half, 60)][:STRIPS]
    for index, strip in enumerate(strips):
        write_record(folder / f"strip{index}", [strip], 1)
    for each in days:
        write_record(folder / f"days{24 * each:.0f}", halves, round(48 * each))
    clock = np.arange(60 * FS) / FS
    for name, jump in (("whole", 0), ("jump", 12 * 86_400)):
        rows = np.column_stack([clock + jump * (clock >= 30), halves[0][: len(clock), 0]])
        np.savetxt(folder / f"{name}.csv", rows, "%.4f", ",", header="time_s,ecg", comments="")


def commands(record: Path, folder: Path, days: list[float]) -> list[Row]:
    def analyze(*files: object, **options: int) -> Cost:
        return of_command([*FED_ECG, "analyze", *files], folder, **options)

    strips = [f"strip{index}" for index in range(STRIPS)]
    half_hour, day = analyze(record), f"days{24 * days[0]:.0f}"
    long = [analyze(f"days{24 * each:.0f}", repeats=1) for each in days]
    return [
        (
            "A 30 s strip",
            analyze("strip0"),
            "`import torch`",
            of_command([*PYTHON, "import torch"], folder),
        ),
        (
            "30 minutes",
            half_hour,
            "A script with `ecg_process`",
            of_command([*PYTHON, STOCK, record], folder, 3),
        ),
        ("60 s with a 12-day jump", analyze("jump.csv"), "Without the jump", analyze("whole.csv")),
        (
            f"{STRIPS} strips",
            analyze(*strips, repeats=1),
            "On one core",
            analyze(*strips, "--out", "one", repeats=1, one_core=True),
        ),
        (f"{24 * days[0]:g} hours", long[0], "On one core", analyze(day, repeats=1, one_core=True)),
        *(
            (f"{24 * each:g} hours", cost, "", None)
            for each, cost in zip(days[1:], long[1:], strict=True)
        ),
        (
            "`monitor`, replaying 30 minutes",
            of_command([*FED_ECG, "monitor", record], folder, 3),
            "",
            None,
        ),
    ]


def calls(record: Path) -> list[Row]:
    import neurokit2  # only now, since a child's peak memory starts from its parent's

    signal = read_wfdb(record).read(0, 1800 * FS)
    lead, rows = signal[:, 0].astype(float), []
    fed_ecg.analyze(signal[: 30 * FS], FS)  # imports stay out of the times
    neurokit2.ecg_process(lead[: 30 * FS], FS)
    stock = of_call(lambda: neurokit2.ecg_process(lead, FS), 3)
    for name, leads in (("two leads", signal), ("one lead", signal[:, :1])):
        ours = of_call(lambda leads=leads: fed_ecg.analyze(leads, FS), 9)
        rows.append((f"`analyze` in process, {name}", ours, "`ecg_process`, one lead", stock))
        chunks = np.split(leads, len(leads) // LIVE_CHUNK)
        live = of_call(lambda c=chunks: list(fed_ecg.Monitor(FS, c[0].shape[1]).follow(c)), 1)
        print(f"`Monitor` on {name}: {1800 / live.cpu:.0f} live streams a core")
    return rows


def main(
    data: Annotated[Path, typer.Option(help="The MIT-BIH folder.")],
    record: str = "100",
    days: Annotated[list[float] | None, typer.Option(help="Default: 1 and 7.")] = None,
) -> None:
    """Print one table."""
    days, path = days or [1, 7], data.resolve() / record
    with TemporaryDirectory() as folder:
        write_inputs(data, Path(folder), days)
        rows = commands(path, Path(folder), days)
    cells = [
        [
            *(
                work,
                f"{ours.seconds:.2f}",
                f"{ours.cpu:.2f}",
                f"{ours.megabytes:.0f}" * bool(ours.megabytes),
            ),
            *(
                [name, f"{other.seconds:.2f}", f"{other.seconds / ours.seconds:.1f}×"]
                if other
                else [""] * 3
            ),
        ]
        for work, ours, name, other in rows + calls(path)
    ]
    print(
        table(["Work", "Seconds", "CPU s", "Peak MB", "Yardstick", "Its seconds", "Speed"], cells)
    )


if __name__ == "__main__":
    typer.run(main)
