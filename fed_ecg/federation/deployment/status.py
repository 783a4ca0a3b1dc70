"""What the operator sees of a server: who is connected, the rounds, the versions and ε."""

import json
from collections.abc import Iterator
from typing import Any

from fed_ecg.config import Config
from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.federation.deployment.versions import Entry, Versions
from fed_ecg.federation.privacy import epsilon_spent, paid_rounds
from fed_ecg.files import write_text

FORMAT_VERSION = 1
LEARNING_HAS_ENDED = "Learning has ended, since ε is spent. Clients still get the version in use"


def write_status(folder: ServerFolder, **facts: Any) -> None:
    write_text(folder.status, json.dumps({"format_version": FORMAT_VERSION, **facts}, indent=1))


def read_status(folder: ServerFolder) -> dict[str, Any]:
    status: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        **{"connected": [], "served": [], "rounds": [], "ending": None, "error": None},
        **{"cycle": 1, "earlier_rounds": 0},
    }
    if folder.status.exists():
        status |= json.loads(folder.status.read_text(encoding="utf-8"))
    running, book = folder.in_use, Versions(folder).read()
    if status.pop("served_version", 0) != book["current"]:
        status["served"] = []
    return status | {
        "running": running,
        "connected": status["connected"] if running else [],
        "members": folder.names(),
        "revoked": folder.names("revoked"),
        "privacy": _spending(folder.config, len(status["rounds"])),
        **book,
    }


def describe(folder: ServerFolder) -> str:
    status = read_status(folder)
    earlier, limit = status["earlier_rounds"], last_round(folder.config, status["earlier_rounds"])
    lines = [
        f"The server for {folder.address} is {'running' if status['running'] else 'not running'}"
    ]
    for name in status["members"]:
        state = "connected" if name in status["connected"] else "not connected"
        lines.append(f"  {name}: {state}{', has its model' * (name in status['served'])}")
    lines += [f"  {name}: revoked" for name in status["revoked"]]
    lines += [describe_round(each, limit) for each in status["rounds"][earlier:]]
    if status["error"]:
        lines.append(f"Stopped: {status['error']}")
    if status["ending"] or not Versions(folder).has_ended(status["cycle"]):
        next_round = f"Next: round {len(status['rounds']) + 1} of at most {limit}"
        lines.append(status["ending"] or next_round)
    lines += _describe_versions(status)
    if privacy := status["privacy"]:
        spending = "Spent ε = {spent:.3g} of {epsilon:g}, in {rounds} of {paid_rounds} rounds"
        lines += [spending.format(**privacy), *[LEARNING_HAS_ENDED] * privacy["ended"]]
    return "\n".join(lines)


def last_round(config: Config, earlier_rounds: int) -> int:
    """Return the number at which a cycle's rounds end, if no threshold ends them sooner."""
    return int(min(earlier_rounds + config.rounds.limit, paid_rounds(config)))


def describe_round(entry: dict[str, Any], limit: int) -> str:
    title = f"Round {entry['round']} of at most {limit}"
    if not entry["clients"]:
        return f"{title}: skipped, since it was cut short and can't be repeated as it was"
    settled = "" if entry["settled"] is None else f", {entry['settled']} below the threshold"
    return (
        f"{title}: {entry['clients']} of {entry['members']} clients{settled}, {entry['seconds']} s"
    )


def _spending(config: Config, rounds: int) -> dict[str, Any] | None:
    if not config.privacy.epsilon:
        return None
    return {
        "epsilon": config.privacy.epsilon,
        "spent": epsilon_spent(config, rounds),
        "rounds": rounds,
        "paid_rounds": paid_rounds(config),
        "ended": rounds >= paid_rounds(config),
    }


def _describe_versions(status: dict[str, Any]) -> Iterator[str]:
    for each in sorted(status["versions"] + status["refused"], key=lambda each: each["cycle"]):
        title = f"Version {each['version']}" if "version" in each else "Refused"
        title += " (in use)" * (each.get("version") == status["current"])
        yield f"{title}, {_day_and_time(each)}: {_origin(each)}"
        if verdict := each["verdict"]:
            yield f"  {verdict['reason']}"
            for where, key in (("the reference", "reference"), ("held-out labels", "members")):
                if figures := verdict[key]:
                    counts = (
                        "{} {last:,} to {candidate:,}".format(x, **figures[x]) for x in figures
                    )
                    yield f"  Mistakes on {where}: {', '.join(counts)}"
    for each in status["rollbacks"]:
        yield f"Rolled back, {_day_and_time(each)}: from version {each['from']} to {each['to']}"


def _origin(entry: Entry) -> str:
    if entry["parent"] is None:
        return "the public model"
    rounds = ", rounds {} to {}".format(*entry["rounds"]) if entry["rounds"] else ""
    members = f", with {', '.join(entry['members'])}" if entry["members"] else ""
    return f"from version {entry['parent']}{rounds}{members}"


def _day_and_time(entry: Entry) -> str:
    return entry["date"][:16].replace("T", " ")
