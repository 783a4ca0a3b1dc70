"""Personalised, federated heartbeat classification.

The names below are the Python API. Each is imported on first use, so that `import fed_ecg` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fed_ecg.analysis.analyze import analyze as analyze
    from fed_ecg.analysis.monitor import Monitor as Monitor
    from fed_ecg.analysis.result import Analysis as Analysis
    from fed_ecg.errors import FedEcgError as FedEcgError
    from fed_ecg.federation.simulation.comparing import compare as compare
    from fed_ecg.federation.simulation.runs import pretrain as pretrain
    from fed_ecg.federation.simulation.runs import run as run
    from fed_ecg.model.export import export as export
    from fed_ecg.model.model import load_model as load_model
    from fed_ecg.model.model import save_model as save_model
    from fed_ecg.reports.outputs import write_outputs as write_outputs
    from fed_ecg.reviewing.review import review as review
    from fed_ecg.training.packaged import rebuild as rebuild
    from fed_ecg.training.personalize import personalize as personalize

_HOMES = {
    "Analysis": "analysis.result",
    "FedEcgError": "errors",
    "Monitor": "analysis.monitor",
    "analyze": "analysis.analyze",
    "compare": "federation.simulation.comparing",
    "export": "model.export",
    "load_model": "model.model",
    "personalize": "training.personalize",
    "pretrain": "federation.simulation.runs",
    "rebuild": "training.packaged",
    "review": "reviewing.review",
    "run": "federation.simulation.runs",
    "save_model": "model.model",
    "write_outputs": "reports.outputs",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'fed_ecg' has no attribute {name!r}")
        return getattr(import_module(f"fed_ecg.{_HOMES[name]}"), name)
