"""The environment in which Flower's and Ray's own programs stay on this machine."""

import os
import sysconfig
from pathlib import Path

from fed_ecg.cache import cache_folder
from fed_ecg.federation import STAY_LOCAL
from fed_ecg.files import write_text
from fed_ecg.proxies import loopback_exempt


def private_environment(home: Path) -> dict[str, str]:
    """Return variables for a child process that keeps Flower's and Ray's state under `home`."""
    write_text(home / "ray_bootstrap_config.yaml", "{}")  # else Ray asks cloud metadata services
    cluster = os.environ.get("RAY_ADDRESS", "local")  # else Ray joins any cluster that it finds
    return {
        **os.environ,
        **STAY_LOCAL,
        **loopback_exempt(),
        "PYTHONUNBUFFERED": "1",
        "HOME": str(home),
        "FLWR_HOME": str(home / ".flwr"),
        "FED_ECG_CACHE": str(cache_folder()),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "RAY_ADDRESS": cluster,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if cluster == "local" else "1",  # 0: loopback
    }
