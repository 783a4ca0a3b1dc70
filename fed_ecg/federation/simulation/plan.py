"""From a user's choices to the config, the clients and the folder of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from fed_ecg.cache import digest
from fed_ecg.config import Config, load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.dealing import TASKS_OF, deal, kind_of, read_databases
from fed_ecg.federation.simulation.holdings import Holding, clients_in, sites_in
from fed_ecg.recordings.annotated import filed
from fed_ecg.recordings.databases import DS1, DS2, databases_at, mitdb_records
from fed_ecg.recordings.folders import Filed, recordings_in
from fed_ecg.recordings.synthetic import synthetic_records
from fed_ecg.scoring.sites import TASKS


@dataclass(frozen=True)
class Choices:
    """The options of `fed-ecg run`, which are also the run-config keys of `flwr run`."""

    config: str | Path = "default"
    seed: int | None = None
    data: Path | None = None
    clients: Path | None = None
    sites: Path | None = None
    test: Path | None = None
    out: Path | None = None

    @classmethod
    def of(cls, config: str | Path, seed: int | None, **folders: str | Path | None) -> Self:
        paths = {key: Path(path).expanduser().absolute() for key, path in folders.items() if path}
        return cls(config, seed, **paths)

    @classmethod
    def from_run_config(cls, values: Mapping[str, Any]) -> Self:
        return cls.of(**{**values, "seed": None if values["seed"] == -1 else values["seed"]})


@dataclass(frozen=True)
class HeldBack:
    """Test recordings, which no client gets, and the sites whose models are scored on them."""

    files: list[Filed]
    sites: list[str]
    tasks: tuple[str, ...] = TASKS


@dataclass(frozen=True)
class Plan:
    config: Config
    data: Path | None
    public: list[Filed]
    clients: list[Holding]
    tests: dict[str, HeldBack]  # by the kind of site
    out: Path
    private: bool  # whether the clients' recordings are the user's own

    @property
    def has_patients(self) -> bool:
        return any(client.is_patient for client in self.clients)

    @property
    def inputs(self) -> str:
        """Identifies the files of the clients and the tests."""
        return digest(self.clients, self.tests)


PLAN = TypeAdapter(Plan)  # to and from the file in which `run` hands it to an engine


def make_plan(choices: Choices) -> Plan:
    config = load_config(choices.config, **({} if choices.seed is None else {"seed": choices.seed}))
    out = unused_folder(choices.out, config.name)
    clients, tests = _users_clients(choices, config)
    private = bool(clients)
    if config.sites and not private:
        clients, tests = _benchmark(choices.data, config.sites.most_recordings)
    public, patients = built_in_records(config, choices.data, with_patients=not clients)
    clients = clients or [Holding(file.path.stem, [file], is_patient=True) for file in patients]
    if (config.patients.count or 0) > len(clients):
        raise FedEcgError(f"patients.count (N) is more than the {len(clients)} clients there are")
    return Plan(config, choices.data, public, clients[: config.patients.count], tests, out, private)


def built_in_records(
    config: Config, data: Path | None, with_patients: bool
) -> tuple[list[Filed], list[Filed]]:
    """Return the public records and the patients: DS1 and DS2, or synthetic ones."""
    if made := config.synthetic:
        first = made.public_records
        public = synthetic_records(range(0 if config.pretraining.model else first), made.minutes)
        seeds = range(first, first + made.patients * with_patients)
        wide_from = made.wide_beats_from and 60 * made.wide_beats_from
        patients = synthetic_records(seeds, made.minutes, wide_from)
    else:
        count = 0 if config.pretraining.model else len(DS1)
        names = DS1[:count] + DS2 * with_patients
        records = mitdb_records(names, data) if names else []
        public, patients = records[:count], records[count:]
    return list(map(filed, public)), list(map(filed, patients))


def federation_of(clients: int) -> str:
    """Return the `--federation-config` that gives `flwr run` a SuperNode for each client."""
    return f"num-supernodes={clients} client-resources-num-cpus=1"


def model_file(out: Path, name: str) -> Path:
    return out / "models" / f"{name}.safetensors"


def unused_folder(chosen: Path | None, name: str) -> Path:
    """Return the folder for new results, which must not hold earlier ones."""
    folder = (chosen or Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}")).resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise FedEcgError(f"{folder} exists and is not empty; choose another --out, or delete it")
    return folder


def _users_clients(choices: Choices, config: Config) -> tuple[list[Holding], dict[str, HeldBack]]:
    if choices.clients and choices.sites:
        raise FedEcgError("--clients and --sites both name the clients; give one of them")
    if choices.test and not choices.sites:
        raise FedEcgError("--test scores the models of sites; give --sites too, or leave it out")
    if not choices.sites:
        return clients_in(choices.clients, config.patients.lead) if choices.clients else [], {}
    sites = sites_in(choices.sites)
    if not choices.test:
        return sites, {}
    return sites, {"site": HeldBack(recordings_in(choices.test), [site.name for site in sites])}


def _benchmark(data: Path | None, most: int | None) -> tuple[list[Holding], dict[str, HeldBack]]:
    sites, tests = deal(read_databases(databases_at(data), most))
    clients = [Holding(name, files) for name, files in sites.items() if files]
    return clients, {
        kind: HeldBack(files, [x.name for x in clients if kind_of(x.name) == kind], TASKS_OF[kind])
        for kind, files in tests.items()
    }
