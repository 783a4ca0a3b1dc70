"""The ServerApp of a simulation: plan the run, let the strategy federate, write the results."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, cast

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from fed_ecg.cache import trim_cache
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.privacy import check_group
from fed_ecg.federation.reference import default_reference
from fed_ecg.federation.simulation.plan import Choices, Plan, federation_of, make_plan
from fed_ecg.federation.simulation.transport import SimulatedTransport
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.files import write_text
from fed_ecg.model.model import save_model
from fed_ecg.progress import FLOWER_PREFIX, log, show_progress
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.reports.run_report import write_run_report
from fed_ecg.reports.tables import run_table
from fed_ecg.scoring.metrics import cohort_figures
from fed_ecg.training.pretraining import public_model

METRICS_VERSION = 1
NODE_DEADLINE_SECONDS = 300
PREPARED_EARLY = 48  # clients; about as many as pretraining leaves time for

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    show_progress(FLOWER_PREFIX)
    started = time.monotonic()
    plan = make_plan(choices := Choices.from_run_config(context.run_config))
    plan.check_records()
    _check_writable(plan.out)
    trim_cache()
    with ThreadPoolExecutor(1) as background:  # the clients read their records during pretraining
        connecting = background.submit(_connect, grid, plan)
        public = public_model(plan.config, plan.public)
        reference = default_reference(plan.config, choices.data, plan.public)
        strategy = PersonalisedStrategy(plan.config, public, reference)
    _claim(plan.out)
    transport = connecting.result()
    check_group(plan.config, plan.config.rounds.sample_size(transport.size))
    strategy.start(transport)
    metrics = _metrics(strategy, transport, plan) | {
        "seconds": round(time.monotonic() - started, 1)
    }
    _write_results(strategy, plan, metrics)
    log.info(f"\n{run_table(metrics)}\nThe results are in {plan.out}; open report.html")


def _connect(grid: Grid, plan: Plan) -> SimulatedTransport:
    """Wait for Flower's nodes, give each a patient, and let the first make their features."""
    question = Message(RecordDict(), _nodes(grid, 1)[0], "query.size")
    answers = list(grid.send_and_receive([question], timeout=NODE_DEADLINE_SECONDS))
    if not answers or answers[0].has_error():
        reason = answers[0].error.reason if answers else "no answer"
        raise FedEcgError(f"the simulation's clients did not start: {reason}")
    nodes = _nodes(grid, cast(int, answers[0].content["size"]["nodes"]))
    if len(nodes) < len(plan.patients):
        log.warning(
            f"This run has {len(nodes)} nodes, so it federates {len(nodes)} of the"
            f" {len(plan.patients)} patients. For all of them, run:\n  flwr run . --stream"
            f' --federation-config "{federation_of(len(plan.patients))}"'
        )
    transport = SimulatedTransport(grid, plan, dict(zip(nodes, plan.patients, strict=False)))
    content = RecordDict({"settings": ConfigRecord({"config": plan.config.model_dump_json()})})
    early = transport.get_node_ids()[:PREPARED_EARLY]
    requests = [transport.assigning(content, node, "query.prepare") for node in early]
    grid.send_and_receive(requests, timeout=NODE_DEADLINE_SECONDS)  # a failure will recur, by name
    return transport


def _check_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise FedEcgError(
            f"cannot write to {out}: {error.strerror}; choose another --out"
        ) from None


def _claim(out: Path) -> None:
    try:
        (out / "annotations").mkdir(parents=True)
    except FileExistsError:
        raise FedEcgError(f"another run is using {out}; choose another --out") from None


def _nodes(grid: Grid, count: int) -> list[int]:
    deadline = time.monotonic() + NODE_DEADLINE_SECONDS
    while len(nodes := sorted(grid.get_node_ids())) < count:
        if time.monotonic() > deadline:
            raise FedEcgError(f"only {len(nodes)} of the simulation's {count} nodes came up")
        time.sleep(0.05)
    return nodes


def _metrics(
    strategy: PersonalisedStrategy, transport: SimulatedTransport, plan: Plan
) -> dict[str, Any]:
    return {
        "format_version": METRICS_VERSION,
        "config": plan.config.name,
        "protocol": plan.config.patients.protocol,
        "questions": plan.config.patients.questions,
        "seed": plan.config.seed,
        "synthetic": plan.config.synthetic is not None,
        "patients_left_out": [record.name for record in plan.patients[transport.size :]],
        "stopped_by": ("threshold" if strategy.converged else "cap") if strategy.round else None,
        "ending": strategy.ending(),
        "verdict": strategy.verdict and asdict(strategy.verdict),
        "threshold": plan.config.rounds.threshold,
        "bytes": transport.bytes,
        **cohort_figures(strategy.scores),
        "rounds": transport.history,
    }


def _write_results(strategy: PersonalisedStrategy, plan: Plan, metrics: dict[str, Any]) -> None:
    count = strategy.transport.size
    shared = strategy.shared_model(f"{count} patients")
    if (
        strategy.has_learnt and not plan.private
    ):  # a model for sharing identifies no private patient
        for path in plan.patients[:count]:
            shared = shared.having_seen(read_annotated(path).recording, path.name)
    save_model(strategy.public, plan.out / "models" / "public.safetensors")
    save_model(shared, plan.out / "models" / "shared.safetensors")
    patients = plan.config.patients.model_copy(update={"count": count})
    write_text(
        plan.out / "config.toml", plan.config.model_copy(update={"patients": patients}).to_toml()
    )
    write_run_report(metrics, plan.out)
    write_text(plan.out / "metrics.json", json.dumps(metrics, indent=1))  # last: it marks success
