"""The server's folder, and the bundle that it makes for each client."""

import re
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import tomli_w
from filelock import FileLock, Timeout

from fed_ecg.config import Config, load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment.credentials import (
    read_public_key,
    write_certificates,
    write_client_key,
)
from fed_ecg.federation.deployment.gateway import gateway_settings
from fed_ecg.files import write_text

FORMAT_VERSION = 1
MAX_CLIENTS = 100  # a secure sum of more would take many minutes
FLOWER_PORT = 8000  # of a SuperLink that is started by hand
APPS = "fed_ecg.federation.deployment"


class Folder:
    """What the two sides' folders have in common: the server's address, its CA and the config."""

    def __init__(self, path: str | Path, mark: str, kind: str) -> None:
        self.path = Path(path).resolve()
        if not (self.path / mark).is_file():
            raise FedEcgError(f"{path} is not {kind}, which `fed-ecg deploy setup` makes")
        self.ca = self.path / "ca.crt"
        self.public = self.path / "public.safetensors"
        self.checkpoint = self.path / "checkpoint.safetensors"
        file = self.path / "server.toml"
        try:
            server = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            if server["format_version"] > FORMAT_VERSION:
                raise FedEcgError(f"{path} is from a newer fed-ecg; upgrade to use it")
            self.address = check_address(server["address"])
        except KeyError, TypeError, ValueError:
            raise FedEcgError(f"{file} is damaged; restore it") from None

    @cached_property
    def config(self) -> Config:
        return check_deployable(load_config(self.path / "config.toml"))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes, and other users, out of the folder."""
        self.path.chmod(0o700)
        try:
            held = FileLock(self.path / "lock").acquire(timeout=0.5)
        except Timeout:
            raise FedEcgError(f"another process is running in {self.path}; stop it first") from None
        with held:
            yield

    @property
    def in_use(self) -> bool:
        with suppress(Timeout), FileLock(self.path / "lock", timeout=0.1):  # outwaits another look
            return False
        return True


class Bundle(Folder):
    """A client's folder: its key and the config that it agreed to, and later all that it learns."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path, "node.key", "a client's bundle")
        self.key = self.path / "node.key"
        self.model = self.path / "model.safetensors"
        self.review_next = self.path / "review-next.csv"
        self.cache = self.path / "cache"


class ServerFolder(Folder):
    """The server's folder. A client belongs for as long as its public key is in `members/`."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path, "server.key", "a server's folder")
        self.shared = self.path / "shared.safetensors"
        self.status = self.path / "status.json"
        self.pretrained_on = self.path / "pretrained-on.json"

    def roster(self) -> dict[bytes, str]:
        """Return the clients' names by their public keys."""
        roster = {}
        for path in sorted(self.path.glob("members/*.pub")):
            with suppress(FileNotFoundError):  # revoked just now
                roster[read_public_key(path)] = path.stem
        return roster

    def names(self, kind: str = "members") -> list[str]:
        return sorted(path.stem for path in self.path.glob(f"{kind}/*.pub"))

    def add(self, names: Sequence[str]) -> list[Path]:
        """Admit new clients, and return their bundles."""
        _check_names(names, self.names(), self.names("revoked"))
        bundles = [self.path / "bundles" / name for name in names]
        for bundle in bundles:
            bundle.mkdir(mode=0o700, parents=True, exist_ok=True)
            for file in ("ca.crt", "config.toml", "server.toml"):
                shutil.copy(self.path / file, bundle)
            write_client_key(bundle / "node.key", self.path / "members" / f"{bundle.name}.pub")
        return bundles

    def revoke(self, name: str) -> None:
        if name not in self.names():
            raise FedEcgError(f"there is no client {name}; there are {', '.join(self.names())}")
        (self.path / "revoked").mkdir(exist_ok=True)
        (self.path / "members" / f"{name}.pub").replace(self.path / "revoked" / f"{name}.pub")


def set_up(
    folder: str | Path,
    names: Sequence[str],
    address: str = "127.0.0.1:8443",
    config: str | Path = "default",
) -> ServerFolder:
    """Make a server's folder, with its certificates and a bundle for each named client."""
    path, settings = Path(folder), check_deployable(load_config(config))
    check_address(address)
    _check_names(names, [], [])
    if len(names) < settings.privacy.min_clients:
        raise FedEcgError(
            f"name at least privacy.min_clients = {settings.privacy.min_clients} clients:"
            " a sum of fewer would hide too little"
        )
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise FedEcgError(f"{path} exists and is not empty; choose another folder")
    if settings.pretraining.model:  # the server's own business, so no bundle names the file
        from fed_ecg.model.model import save_model
        from fed_ecg.training.pretraining import public_model

        save_model(public_model(settings, []), path / "public.safetensors")
        pretraining = settings.pretraining.model_copy(update={"model": None})
        settings = settings.model_copy(update={"pretraining": pretraining})
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o700)
    server = {"format_version": FORMAT_VERSION, "address": address}
    write_text(path / "server.toml", tomli_w.dumps(server))
    write_text(path / "config.toml", settings.to_toml())
    write_text(path / "app" / "pyproject.toml", _flower_project())
    write_text(path / "nginx.conf", gateway_settings(address, FLOWER_PORT))
    write_certificates(path, address.rpartition(":")[0])
    made = ServerFolder(path)
    made.add(names)
    return made


def check_deployable(config: Config) -> Config:
    if config.rounds.share != "base":
        raise FedEcgError(
            f'config {config.name} has rounds.share = "{config.rounds.share}", which would upload'
            " a patient's head or beats; it runs in simulation only"
        )
    if config.rounds.fraction < 1:
        raise FedEcgError(
            f"config {config.name} samples clients, but the stop rule needs them all in one sum;"
            " set rounds.fraction = 1"
        )
    return config


def check_address(address: str) -> str:
    match = re.fullmatch(r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 2**16:
        raise FedEcgError(
            f"{address!r} is no address; give HOST:PORT, such as ecg.example.org:8443"
        )
    return address


def _check_names(names: Sequence[str], present: Sequence[str], revoked: Sequence[str]) -> None:
    if len(names) + len(present) > MAX_CLIENTS:
        raise FedEcgError(f"a federation has at most {MAX_CLIENTS} clients; make several")
    taken = {name.lower() for name in (*present, *revoked)}
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
            raise FedEcgError(
                f"{name!r} can't name a client; use up to 40 letters, digits, - and _"
            )
        if name.lower() in taken:
            raise FedEcgError(f"the name {name} is taken; give each client a new one")
        taken.add(name.lower())


def _flower_project() -> str:
    """Return a Flower app that holds no code: it points at the installed package."""
    app = {
        "publisher": "fed-ecg",
        "components": {
            "serverapp": f"{APPS}.server_app:app",
            "clientapp": f"{APPS}.client_app:app",
        },
        "config": {"site": "", "model": "", "data": "", "reference": ""},
    }
    project = {"name": "fed-ecg-deployment", "version": "1.0.0"}
    return tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})
