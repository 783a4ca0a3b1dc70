"""What a finished run leaves in its folder, beside what its clients wrote."""

import json
from dataclasses import asdict
from typing import Any

from fed_ecg.federation.simulation.checks import Checked
from fed_ecg.federation.simulation.plan import HeldBack, Plan, model_file
from fed_ecg.federation.simulation.transport import SimulatedTransport
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.files import write_text
from fed_ecg.model.model import load_model, save_model
from fed_ecg.progress import log
from fed_ecg.reports.run_report import write_run_report
from fed_ecg.scoring.metrics import cohort_figures
from fed_ecg.scoring.sites import score_models

METRICS_VERSION = 1


def save_models(
    strategy: PersonalisedStrategy, transport: SimulatedTransport, checked: Checked
) -> None:
    plan = transport.plan
    members = "clients" if transport.sites else "patients"
    shared = strategy.shared_model(f"{transport.size} {members if plan.has_patients else 'sites'}")
    if strategy.has_learnt and not plan.private:  # a model for sharing identifies nobody private
        for client in transport.holdings.values():
            shared = shared.knowing(checked.marks[client.name], client.name)
    save_model(strategy.public, model_file(plan.out, "public"))
    save_model(shared, model_file(plan.out, "shared"))


def metrics_of(
    strategy: PersonalisedStrategy, transport: SimulatedTransport, checked: Checked
) -> dict[str, Any]:
    """Gather a run's figures. Its models are saved by now, and only here are tests scored."""
    plan, config, sites = transport.plan, transport.plan.config, transport.sites
    tests = {
        kind: _scored(plan, test, names)
        for kind, test in plan.tests.items()
        if (names := [name for name in test.sites if name in sites])
    }
    return {
        "format_version": METRICS_VERSION,
        "config": config.name,
        "protocol": config.patients.protocol if strategy.scores else "sites",
        "questions": config.patients.questions,
        "seed": config.seed,
        "inputs": plan.inputs,
        "synthetic": config.synthetic is not None,
        "notes": checked.notes,
        "patients_left_out": [client.name for client in plan.clients[transport.size :]],
        "stopped_by": ("threshold" if strategy.converged else "cap") if strategy.round else None,
        "ending": strategy.ending(),
        "verdict": strategy.verdict and asdict(strategy.verdict),
        "threshold": config.rounds.threshold,
        "bytes": transport.bytes,
        **(cohort_figures(strategy.scores) if strategy.scores else {}),
        "sites": sites,
        "tests": tests,
        "rounds": transport.history,
    }


def write_results(plan: Plan, metrics: dict[str, Any]) -> None:
    config, left_out = plan.config, len(metrics["patients_left_out"])
    if plan.has_patients or left_out:
        patients = config.patients.model_copy(update={"count": len(plan.clients) - left_out})
        config = config.model_copy(update={"patients": patients})
    write_text(plan.out / "config.toml", config.to_toml())
    write_run_report(metrics, plan.out)
    write_text(plan.out / "metrics.json", json.dumps(metrics, indent=1))  # last: it marks success


def _scored(plan: Plan, test: HeldBack, sites: list[str]) -> dict[str, Any]:
    models = [load_model(model_file(plan.out, name)) for name in ("public", "shared", *sites)]
    log.info(f"Scoring {len(models)} models on {len(test.files):,} test recordings")
    public, shared, *own = score_models(models, test.files, test.tasks, plan.config.patients.lead)
    figures = {"public": public, "shared": shared, "sites": dict(zip(sites, own, strict=True))}
    return {"recordings": len(test.files), **figures}
