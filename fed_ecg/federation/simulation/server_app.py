"""The ServerApp of a simulation: plan the run, let the strategy federate, write the results."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import cast

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from fed_ecg.cache import trim_cache
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.privacy import check_group
from fed_ecg.federation.reference import default_reference
from fed_ecg.federation.simulation.checks import check_plan
from fed_ecg.federation.simulation.plan import PLAN, Choices, Plan, federation_of, make_plan
from fed_ecg.federation.simulation.results import metrics_of, save_models, write_results
from fed_ecg.federation.simulation.transport import TIMEOUT_SECONDS, SimulatedTransport
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.progress import FLOWER_PREFIX, log, show_progress
from fed_ecg.reports.tables import run_table
from fed_ecg.training.pretraining import public_model

NODE_DEADLINE_SECONDS = 300
PREPARED_EARLY = 48  # clients; about as many as pretraining leaves time for

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    show_progress(FLOWER_PREFIX)
    started = time.monotonic()
    if file := context.run_config.get("plan"):  # `fed-ecg run` has made it, to count the nodes
        plan = PLAN.validate_json(Path(str(file)).read_bytes())
    else:
        plan = make_plan(Choices.from_run_config(context.run_config))
    checked = check_plan(plan)
    for note in checked.notes:
        log.warning(note)
    _check_writable(plan.out)
    trim_cache()
    background = ThreadPoolExecutor(1)  # the clients prepare their recordings during pretraining
    connecting = background.submit(_connect, grid, plan)
    background.shutdown(wait=False)
    public = public_model(plan.config, plan.public)
    reference = default_reference(plan.config, plan.data, plan.public, checked.scored)
    strategy = PersonalisedStrategy(plan.config, public, reference)
    _claim(plan.out)
    transport = connecting.result()
    check_group(plan.config, plan.config.rounds.sample_size(transport.size))
    strategy.start(transport)
    save_models(strategy, transport, checked)
    metrics = metrics_of(strategy, transport, checked)
    metrics["seconds"] = round(time.monotonic() - started, 1)
    write_results(plan, metrics)
    log.info(f"\n{run_table(metrics)}\nThe results are in {plan.out}; open report.html")


def _connect(grid: Grid, plan: Plan) -> SimulatedTransport:
    """Wait for Flower's nodes, give each its recordings, and let the first prepare them."""
    question = Message(RecordDict(), _nodes(grid, 1)[0], "query.size")
    answers = list(grid.send_and_receive([question], timeout=NODE_DEADLINE_SECONDS))
    if not answers or answers[0].has_error():
        reason = answers[0].error.reason if answers else "no answer"
        raise FedEcgError(f"the simulation's clients did not start: {reason}")
    nodes = _nodes(grid, cast(int, answers[0].content["size"]["nodes"]))
    if len(nodes) < len(plan.clients):
        log.warning(
            f"This run has {len(nodes)} nodes, so it federates {len(nodes)} of the"
            f" {len(plan.clients)} {'patients' if plan.has_patients else 'sites'}. For all of them,"
            " run:\n  flwr run . --stream"
            f' --federation-config "{federation_of(len(plan.clients))}"'
        )
    transport = SimulatedTransport(grid, plan, dict(zip(nodes, plan.clients, strict=False)))
    content = RecordDict({"settings": ConfigRecord({"config": plan.config.model_dump_json()})})
    early = transport.get_node_ids()[:PREPARED_EARLY]
    requests = [transport.assigning(content, node, "query.prepare") for node in early]
    grid.send_and_receive(requests, timeout=TIMEOUT_SECONDS)  # a failure will recur, by name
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
        (out / "models").mkdir(parents=True)
    except FileExistsError:
        raise FedEcgError(f"another run is using {out}; choose another --out") from None


def _nodes(grid: Grid, count: int) -> list[int]:
    deadline = time.monotonic() + NODE_DEADLINE_SECONDS
    while len(nodes := sorted(grid.get_node_ids())) < count:
        if time.monotonic() > deadline:
            raise FedEcgError(f"only {len(nodes)} of the simulation's {count} nodes came up")
        time.sleep(0.05)
    return nodes
