"""The method's steps a to g as a Flower ServerApp and ClientApp, and the engines that run them."""

import os

# Flower reads the first of these when it is imported, so they are set before anything else.
STAY_LOCAL = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
os.environ.update(STAY_LOCAL)
