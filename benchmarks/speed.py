"""Wall time and peak memory of whole processes. Each starts with an empty cache unless it says so."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import psutil
import typer

from fed_ecg.federation.simulation.plan import federation_of
from fed_ecg.federation.simulation.ray_engine import flwr_run
from fed_ecg.recordings.databases import DS1, DS2, mitdb_records
from fed_ecg.reports.tables import table

PROJECT = Path(__file__).parents[1]
app = typer.Typer(help=__doc__)
SCRATCH = TemporaryDirectory()


def measure(job: Callable[[], object], cache: str) -> tuple[float, float]:
    """Return a job's seconds, and the peak of its processes' summed proportional set size in MB."""
    os.environ["FED_ECG_CACHE"] = f"{SCRATCH.name}/cache-{cache}"
    done, sizes = Event(), [0]

    def watch() -> None:
        while not done.wait(0.3):
            with suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                sizes.append(sum(each.memory_full_info().pss for each in family))

    Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    job()
    done.set()
    return time.perf_counter() - start, max(sizes) / 1e6


def command(*arguments: object) -> None:
    line = [sys.executable, "-m", "fed_ecg", *map(str, arguments)]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL, cwd=SCRATCH.name)


def metrics(out: str) -> dict:
    return json.loads(Path(SCRATCH.name, out, "metrics.json").read_text())


@app.command()
def stock(data: Path | None = None) -> None:
    """`patent` through both interfaces, beside the same recipe as a plain Flower app."""
    mitdb, printed = mitdb_records(DS2, data)[0].parent, []

    def on_flower(project: Path, settings: str) -> None:
        options = [
            "--federation-config",
            federation_of(22),
            "--run-config",
            f'data="{mitdb}" {settings}',
        ]
        with flwr_run(project, *options) as lines:
            printed.extend(lines)

    own = measure(
        partial(command, "run", "--config", "patent", "--data", mitdb, "--out", "own"), "own"
    )
    ray = measure(partial(on_flower, PROJECT, f'config="patent" out="{SCRATCH.name}/ray"'), "ray")
    rounds = len(metrics("own")["rounds"])
    cohort = f'public="{",".join(DS1)}" patients="{",".join(DS2)}" rounds={rounds}'
    plain = measure(partial(on_flower, PROJECT / "benchmarks/stock_app", cohort), "stock")
    results = {
        "Stock app, `flwr run`": (
            *plain,
            int(re.findall(r"total errors: (\d+)", "".join(printed))[0]),
        ),
        "`patent`, `flwr run`": (*ray, metrics("ray")["errors"]),
        "`fed-ecg run --config patent`": (*own, metrics("own")["errors"]),
    }
    rows = [
        [
            name,
            f"{s:.1f}",
            f"{plain[0] / s:.1f}×",
            f"{mb:,.0f}",
            f"{mb / plain[1]:.2f}",
            f"{errors:,}",
        ]
        for name, (s, mb, errors) in results.items()
    ]
    print(table(["", "Seconds", "Speed", "Peak MB", "Memory", "DS2 errors"], rows))


@app.command()
def scale(patients: list[int] = (22, 220, 2200)) -> None:
    """Synthetic patients of 10 minutes, a tenth of them in each of 4 rounds. Includes writing them."""
    rows = []
    for count in patients:
        config = Path(SCRATCH.name, f"{count}.toml")
        rounds = (
            "[rounds]\nfraction = 0.1\nlimit = 4\n[personal]\nself_labelling = false\nsteps = 20"
        )
        config.write_text(f'extends = "demo"\n[synthetic]\npatients = {count}\n{rounds}')
        seconds, mb = measure(
            partial(command, "run", "--config", config, "--out", count), str(count)
        )
        rows.append([f"{count:,}", f"{seconds:.1f}", f"{seconds / count:.3f}", f"{mb:,.0f}"])
    print(table(["Synthetic patients", "Seconds", "A patient", "Peak MB"], rows))


@app.command()
def commands(data: Path | None = None) -> None:
    """The commands, one after another on one cache."""
    record = mitdb_records(["223"], data)[0]
    other = Path(SCRATCH.name, "other.toml")
    other.write_text("[rounds]\nserver_momentum = 0.3")
    lines = {
        "`--help`": ["--help"],
        "`run --config demo`": ["run", "--config", "demo"],
        "`run`": ["run", "--data", record.parent],
        "`run` again, other round settings": ["run", "--data", record.parent, "--config", other],
        "`compare public local --seeds 1` after it": [
            *("compare", "public", "local", "--seeds", 1, "--data", record.parent)
        ],
        "`analyze`, 30 minutes": ["analyze", record],
        "`personalize`": ["personalize", record, "--out", "own.safetensors"],
        "`review --oracle atr --budget 50`": ["review", record, "--oracle", "atr", "--budget", 50],
        "`monitor`, replaying 30 minutes": ["monitor", record],
    }
    results = {name: measure(partial(command, *line), "shared") for name, line in lines.items()}
    print(
        table(
            ["", "Seconds", "Peak MB"],
            [[n, f"{s:.1f}", f"{mb:,.0f}" if mb else "-"] for n, (s, mb) in results.items()],
        )
    )


if __name__ == "__main__":
    app()
