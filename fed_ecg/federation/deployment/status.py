"""What the operator sees of a server: who is connected, the round and the convergence."""

import json
from typing import Any

from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.files import write_text

FORMAT_VERSION = 1


def write_status(folder: ServerFolder, **facts: Any) -> None:
    write_text(folder.status, json.dumps({"format_version": FORMAT_VERSION, **facts}, indent=1))


def read_status(folder: ServerFolder) -> dict[str, Any]:
    status: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        **{"connected": [], "served": [], "rounds": [], "ending": None, "error": None},
    }
    if folder.status.exists():
        status |= json.loads(folder.status.read_text(encoding="utf-8"))
    running = folder.in_use
    return status | {
        "running": running,
        "connected": status["connected"] if running else [],
        "members": folder.names(),
        "revoked": folder.names("revoked"),
    }


def describe(folder: ServerFolder) -> str:
    status, limit = read_status(folder), folder.config.rounds.limit
    lines = [
        f"The server for {folder.address} is {'running' if status['running'] else 'not running'}"
    ]
    for name in status["members"]:
        state = "connected" if name in status["connected"] else "not connected"
        lines.append(f"  {name}: {state}{', has its model' * (name in status['served'])}")
    lines += [f"  {name}: revoked" for name in status["revoked"]]
    lines += [describe_round(each, limit) for each in status["rounds"]]
    if status["error"]:
        lines.append(f"Stopped: {status['error']}")
    lines.append(status["ending"] or f"Next: round {len(status['rounds']) + 1} of at most {limit}")
    return "\n".join(lines)


def describe_round(entry: dict[str, Any], limit: int) -> str:
    title = f"Round {entry['round']} of at most {limit}"
    if not entry["clients"]:
        return f"{title}: skipped, since it was cut short and its clients have changed"
    settled = "" if entry["settled"] is None else f", {entry['settled']} below the threshold"
    return (
        f"{title}: {entry['clients']} of {entry['members']} clients{settled}, {entry['seconds']} s"
    )
