"""Every setting of a run, validated. docs/configuration.md explains them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fed_ecg.errors import FedEcgError

_PACKAGE = Path(__file__).parent
BUILT_IN = next(
    path for path in (_PACKAGE / "configs", _PACKAGE.parent / "configs") if path.exists()
)

PACKAGED = _PACKAGE / "trained" / "classifier.safetensors"
PACKAGED_NAME = "packaged"  # as `pretraining.model`; its path differs between installations

CLASSIFIER, STREAMS = "classifier", ("beats", "waves")  # the latter make up the rhythm network
RHYTHM = "rhythm."  # how the names of the rhythm network's weights start

Count = Annotated[int, Field(ge=0, le=100_000)]
Minutes = Annotated[float, Field(ge=0, le=14 * 24 * 60)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, validate_default=True
    )


class Patients(Settings):
    count: int | None = Field(default=None, ge=1)  # N
    train_minutes: Minutes = 5  # X
    test_minutes: Annotated[Minutes, Field(gt=0)] | None = None  # Y
    test_from_minute: Minutes | None = None
    lead: str | None = None
    questions: int | None = Field(default=None, ge=1, le=10_000)  # in place of X minutes' labels

    @property
    def protocol(self) -> str:
        return "review" if self.questions else "first minutes"

    @model_validator(mode="after")
    def _test_follows_training(self) -> Self:
        if self.test_from_minute is not None:
            if self.test_minutes is not None:
                raise ValueError("set test_minutes or test_from_minute, not both")
            if self.test_from_minute < self.train_minutes:
                raise ValueError("test_from_minute overlaps the first train_minutes")
        return self


class Synthetic(Settings):
    public_records: int = Field(ge=1, le=1000)
    patients: int = Field(ge=1, le=10_000)
    minutes: float = Field(ge=1, le=60)
    # Patients have two kinds of beat that public records lack, and only one before this minute.
    wide_beats_from: Minutes | None = Field(default=None, repr=False)


class Architecture(Settings):
    features: Literal["window", "relative"]
    network: Literal["dense", "leadwise"]
    like_beats: int = Field(default=0, ge=0, le=100)
    temperature: float = Field(default=1, ge=0.1, le=10)

    @model_validator(mode="after")
    def _network_fits_features(self) -> Self:
        if self.network == "leadwise" and self.features != "relative":
            raise ValueError('the "leadwise" network needs the "relative" features')
        return self


class Schedule(Settings):
    """One spell of training: `epochs` passes over the beats, and at least `steps` steps."""

    epochs: Count = 0
    steps: Count = 0
    batch_size: int = Field(default=256, ge=1, le=65_536)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    anneal: bool = False
    weight_decay: float = Field(default=0, ge=0, le=1)
    gamma: float = Field(default=0, ge=0, le=5)  # γ
    remixes: int = Field(default=0, ge=0, le=1000)
    remix_share: float = Field(default=0.5, gt=0, lt=1)

    @property
    def trains(self) -> bool:
        return bool(self.epochs or self.steps)


class Pretraining(Schedule):  # `epochs` is L
    beats: int | None = Field(default=None, ge=1)  # I
    model: str | None = None

    @property
    def model_file(self) -> Path | None:
        if self.model == PACKAGED_NAME:
            return PACKAGED
        return Path(self.model) if self.model else None


class Personal(Schedule):  # `epochs` is K
    when: Literal["before_rounds", "after_rounds", "never"] = "after_rounds"
    self_labelling: bool = False


class Rounds(Schedule):
    share: Literal["base", "model", "beats"] = "base"
    limit: int = Field(default=0, ge=0, le=1000)
    threshold: float = Field(default=0.01, gt=0)
    decay: float = Field(default=1, gt=0, le=1)
    fraction: float = Field(default=1, gt=0, le=1)
    server_rate: float = Field(default=1, gt=0, le=10)
    server_momentum: float = Field(default=0, ge=0, lt=1)
    control: bool = Field(default=False, repr=False)  # also score each patient as trained alone

    def sample_size(self, clients: int) -> int:
        return max(1, round(self.fraction * clients))


class Rhythms(Settings):
    """With these, the rhythm network learns too. Each schedule is that of both of its streams."""

    variations: int = Field(default=1, ge=0, le=10)  # of a strip; up to 20 times as many of more
    remixes: int = Field(default=16, ge=0, le=100)  # of a recording with labelled beats
    pretraining: Schedule = Schedule()
    rounds: Schedule = Schedule()
    personal: Schedule = Schedule()
    personal_part: Literal["head", "model"] = "head"


class Guard(Settings):
    """What keeps a federation from doing harm. docs/federation.md explains these."""

    enabled: bool = True
    anchor: float = Field(default=4, ge=0, le=1000)  # in recordings that count in full
    tolerance: float = Field(default=0.02, ge=0, le=10)


class Sites(Settings):
    """With these, a run that is given no clients deals the public databases out to sites."""

    most_recordings: int | None = Field(default=None, ge=3)  # of each database, for a quick trial


class Privacy(Settings):
    """docs/deployment.md explains these. An `epsilon` turns on differential privacy."""

    min_clients: int = Field(default=3, ge=3, le=10_000)
    max_change: float = Field(default=0.25, gt=0, le=10)
    epsilon: float | None = Field(default=None, ge=0.01, le=1000)
    clip: float = Field(default=0.1, gt=0, le=10)
    delta: float = Field(default=1e-5, ge=1e-12, le=0.1)
    rounds: int | None = Field(default=None, ge=1, le=100_000, repr=False)  # that ε pays for


class Config(Settings):
    name: str
    seed: int = Field(default=0, ge=0, lt=2**32)
    patients: Patients = Patients()
    synthetic: Synthetic | None = None
    architecture: Architecture
    pretraining: Pretraining
    personal: Personal = Personal()
    rounds: Rounds = Rounds()
    privacy: Privacy = Privacy()
    # A deployment knows its config again by the `repr`, so later sections stay out of that.
    rhythms: Rhythms | None = Field(default=None, repr=False)
    sites: Sites | None = Field(default=None, repr=False)
    guard: Guard = Field(default=Guard(), repr=False)

    @property
    def shared_parts(self) -> dict[str, tuple[str, ...]]:
        """For each network that rounds train, how the names of its shared weights start."""
        parts = ("base.", "head.") if self.rounds.share == "model" else ("base.",)
        streams = STREAMS if self.rhythms else ()
        return {
            CLASSIFIER: parts,
            **{name: tuple(f"{RHYTHM}{part}{name}." for part in parts) for name in streams},
        }

    @property
    def guards(self) -> bool:
        """Clients that fit their heads first train no base for the public head, to be judged."""
        return self.guard.enabled and self.personal.when != "before_rounds"

    @model_validator(mode="after")
    def _noise_covers_the_upload(self) -> Self:
        if self.privacy.epsilon and self.rounds.share == "beats":
            raise ValueError('privacy.epsilon protects weights, so it rules out share = "beats"')
        return self

    @model_validator(mode="after")
    def _rounds_have_beats(self) -> Self:
        if self.rounds.limit and not self.patients.train_minutes:
            raise ValueError("with patients.train_minutes = 0, set rounds.limit = 0")
        return self

    @model_validator(mode="after")
    def _remixes_fit_features(self) -> Self:
        if self.rhythms and self.architecture.features != "relative":
            raise ValueError('[rhythms] needs the "relative" features')
        remixes = self.pretraining.remixes or self.personal.remixes or self.rounds.remixes
        if remixes and self.architecture.features != "relative":
            raise ValueError(
                'remixes need the "relative" features; set them to 0, or add extends = "patent"'
            )
        return self

    def to_toml(self) -> str:
        """Spell out every setting. TOML has no None, so `default` must set none that can be."""
        return tomli_w.dumps(self.model_dump(exclude_none=True))


def load_config(source: str | Path = "default", **changes: Any) -> Config:
    """Load a built-in config by name, or a TOML file. `changes` are nested like the file."""
    settings = _merge(_read(str(source), Path(), ()), changes)
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(map(_describe, error.errors()))
        raise FedEcgError(f"config {source}: {problems}") from None


def _read(source: str, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    path = built_in.get(source.lower(), folder / source).resolve()
    if not path.is_file():
        raise FedEcgError(f"there is no config {source}; give a file or {', '.join(built_in)}")
    if path in children:
        raise FedEcgError(f"config {path} extends itself; give `extends` another config")
    try:
        settings = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise FedEcgError(f"config {path} is not valid UTF-8 TOML: {error}") from None
    section = settings.get("pretraining")
    if isinstance(section, dict) and section.get("model") not in (None, PACKAGED_NAME):
        section["model"] = str(path.parent / Path(str(section["model"])).expanduser())
    if not path.stat().st_size:
        raise FedEcgError(f"config {path} is empty; write its settings, or leave out --config")
    if path == built_in["default"].resolve():
        return settings
    parent = settings.pop("extends", "default")
    return _merge(_read(str(parent), path.parent, (*children, path)), settings)


def _merge(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if nested else value
    return merged


def _describe(problem: Any) -> str:
    setting = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown setting {setting} (docs/configuration.md lists the settings)"
    if problem["type"] in ("value_error", "missing"):
        return f"{setting}: {problem['msg'].removeprefix('Value error, ')}".lstrip(": ")
    return f"{setting} = {problem['input']!r}: {problem['msg'].lower()}"
