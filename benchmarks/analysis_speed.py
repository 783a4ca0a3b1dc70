"""Time `analyze` and `monitor` against NeuroKit2, and the whole command on long recordings.

python benchmarks/analysis_speed.py --data MITDB [--hours 24 --hours 240]
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import neurokit2
import numpy as np
import torch
import typer

import fed_ecg
from fed_ecg.recordings.databases import DS1
from fed_ecg.recordings.wfdb_records import read_wfdb
from fed_ecg.reports.tables import table

FS = 360
LIVE_SECONDS = 300


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Return the median over the repeats."""
    clock = [time.process_time()]
    for _ in range(repeats):
        work()
        clock.append(time.process_time())
    return float(np.median(np.diff(clock)))


def write_long_record(data: Path, record: Path, hours: float) -> None:
    """String half hours of DS1 together as one two-lead WFDB record."""
    halves = round(2 * hours)
    with record.with_suffix(".dat").open("wb") as file:
        for half in range(halves):
            signal = read_wfdb(data / DS1[half % len(DS1)]).read(0, 1800 * FS)
            np.rint(200 * signal).astype("<i2").tofile(file)
    lines = [f"{record.name} 2 {FS} {halves * 1800 * FS}"]
    lines += [f"{record.name}.dat 16 200/mV 16 0 0 0 0 {lead}" for lead in ("MLII", "V1")]
    record.with_suffix(".hea").write_text("\n".join(lines) + "\n")


def whole_command(data: Path, hours: float) -> list[str]:
    with TemporaryDirectory() as folder:
        write_long_record(data, Path(folder, "long"), hours)
        command = [Path(sys.executable).with_name("fed-ecg"), "analyze", "long"]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`fed-ecg analyze` failed on {hours:g} hours")
    seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return [f"{hours:g}", f"{seconds:.1f}", f"{seconds / hours:.2f}", f"{megabytes:,.0f}"]


def main(
    data: Annotated[Path, typer.Option(help="The MIT-BIH folder.")],
    record: str = "100",
    hours: Annotated[list[float] | None, typer.Option(help="Default: 0.5 and 24.")] = None,
) -> None:
    """Print CPU times on one thread."""
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"
    commands = [whole_command(data, each) for each in hours or (0.5, 24)]  # while we are small

    signal = read_wfdb(data / record).read(0, 1800 * FS)
    lead = signal[:, 0].astype(float)
    fed_ecg.analyze(signal[: 30 * FS], FS)  # imports stay out of the times
    neurokit2.ecg_process(lead[: 30 * FS], FS)
    times = {
        "`neurokit2.ecg_process`, one lead": cpu_seconds(lambda: neurokit2.ecg_process(lead, FS)),
        "`analyze`, one lead": cpu_seconds(lambda: fed_ecg.analyze(lead, FS), 5),
        "`analyze`, two leads": cpu_seconds(lambda: fed_ecg.analyze(signal, FS), 5),
    }
    stock = next(iter(times.values()))
    rows = [[name, f"{spent:.2f}", f"{stock / spent:.0f}×"] for name, spent in times.items()]
    print(table([f"30 minutes of record {record}, in process", "CPU s", "Speed"], rows), end="\n\n")
    print(table(["Whole command, hours", "CPU s", "CPU s an hour", "Peak MB"], commands))
    live = cpu_seconds(lambda: fed_ecg.Monitor(FS, 2).push(signal[: LIVE_SECONDS * FS]))
    print(f"\n`Monitor` on two leads takes {100 * live / LIVE_SECONDS:.1f} % of one core.")


if __name__ == "__main__":
    typer.run(main)
