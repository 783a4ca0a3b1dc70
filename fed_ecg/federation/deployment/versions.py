"""A federation's shared models: which there are, where each came from, and which is in use.

`rollback` may run beside the server, so versions.json is read afresh and changed under a lock.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from fed_ecg.cache import digest
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.files import write_text
from fed_ecg.model.model import Model, load_model, save_model

FORMAT_VERSION = 1
ROLLED_BACK = "Dropped the candidate: the version that it grew from was rolled back"

Entry = dict[str, Any]


class Versions:
    """Each cycle ends in one entry: a version, or a refused candidate."""

    def __init__(self, folder: ServerFolder) -> None:
        self.folder, self.path = folder, folder.path / "versions.json"

    def read(self) -> dict[str, Any]:
        """Return the `current` version's number, and lists of `versions`, `refused`, `rollbacks`."""
        if not self.path.exists():
            return {"current": 0, "versions": [], "refused": [], "rollbacks": []}
        try:
            book = json.loads(self.path.read_text(encoding="utf-8"))
            if book["format_version"] > FORMAT_VERSION:
                raise FedEcgError(f"{self.path} is from a newer fed-ecg; upgrade to use it")
            return {key: book[key] for key in ("current", "versions", "refused", "rollbacks")}
        except KeyError, TypeError, ValueError:
            raise FedEcgError(f"{self.path} is damaged; restore it from a backup") from None

    @property
    def current(self) -> int:
        return self.read()["current"]

    def has_ended(self, cycle: int) -> bool:
        book = self.read()
        return any(each["cycle"] == cycle for each in book["versions"] + book["refused"])

    def name(self, number: int) -> str:
        """Name a version as reports do. The certificate tells one federation from another."""
        return f"federation {digest(self.folder.ca.read_bytes())[:4]}, version {number}"

    def file(self, number: int) -> Path:
        return self.folder.path / "versions" / f"{number}.safetensors"

    def begin(self, public: Model) -> None:
        """Make S⁰ version 0, unless there is one."""
        if not self.path.exists():
            origin: Entry = {"cycle": 0, "parent": None, "rounds": None, "members": []}
            with self._changing() as book:
                self._add(book, public, origin | {"verdict": None})

    def record(self, entry: Entry, model: Model | None) -> None:
        """End a cycle. `entry` has its origin and verdict; a refused candidate has no `model`."""
        with self._changing() as book:
            if model and entry["parent"] == book["current"]:
                self._add(book, model, entry)
                return
            if model:
                entry = entry | {"verdict": entry["verdict"] | {"step": 0, "reason": ROLLED_BACK}}
            book["refused"].append({"date": _now(), **entry})

    def publish(self) -> tuple[int, Model]:
        """Copy the current version to shared.safetensors. Return its number, and the model."""
        with self._lock:
            number = self.current
            save_model(model := load_model(self.file(number)), self.folder.shared)
        return number, model

    def roll_back(self, number: int | None = None) -> int:
        """Put a version in use, by default the one that the current grew from. Return its number."""
        if len(self.read()["versions"]) < 2:
            raise FedEcgError(
                f"{self.folder.path} lists no version but the public model, so there is nothing to"
                " roll back; `fed-ecg deploy server` makes and lists versions"
            )
        with self._changing() as book:
            current, count = book["current"], len(book["versions"])
            number = book["versions"][current]["parent"] if number is None else number
            if number is None or number == current or not 0 <= number < count:
                raise FedEcgError(
                    f"version {current} is in use; name another, from 0 to {count - 1}"
                )
            load_model(self.file(number))  # a damaged one must not come into use
            book["rollbacks"].append({"date": _now(), "from": current, "to": number})
            book["current"] = number
        return self.publish()[0]

    def _add(self, book: dict[str, Any], model: Model, entry: Entry) -> None:
        book["current"] = number = len(book["versions"])
        save_model(replace(model, version=self.name(number)), self.file(number))
        title = {"version": number, "name": self.name(number), "weights": model.digest}
        book["versions"].append({**title, "date": _now(), **entry})

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        with self._lock:
            yield (book := self.read())
            write_text(self.path, json.dumps({"format_version": FORMAT_VERSION, **book}, indent=1))

    @property
    def _lock(self) -> FileLock:
        return FileLock(self.folder.path / "versions.lock")


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
