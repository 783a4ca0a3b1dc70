"""A resumable, checksummed download from PhysioNet. pooch can't resume a broken one."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

import requests
from requests.adapters import HTTPAdapter, Retry

from fed_ecg.cache import cache_folder
from fed_ecg.errors import FedEcgError
from fed_ecg.files import place_for_drafts, writing
from fed_ecg.progress import log
from fed_ecg.proxies import direct_if_local

PHYSIONET = "https://physionet.org/files"
VERSION = "1.0.0"  # of every database that we use
CHECKSUMS = "SHA256SUMS.txt"
TIMEOUT_SECONDS = 20
# A busy server gets 30 seconds in all, or as long as it asks for. No network at all fails at once.
RETRY = Retry(
    total=5,
    connect=1,
    read=2,
    status_forcelist=(429, 500, 502, 503, 504),
    backoff_factor=1,
    raise_on_status=False,
)


def download(database: str, names: Sequence[str], may_be_unlisted: bool = False) -> Path:
    """Return the cache folder of a database, after fetching the files that it lacks.

    Each must match PhysioNet's checksum. With `may_be_unlisted`, one that has none is taken too.
    """
    folder = cache_folder() / database
    missing = [name for name in names if not (folder / name).exists()]
    if not missing:
        return folder
    url = f"{os.environ.get('FED_ECG_MIRROR', PHYSIONET).rstrip('/')}/{database}/{VERSION}"
    with writing(folder):
        folder.mkdir(exist_ok=True)
        try:
            with direct_if_local(url), requests.Session() as session:
                for scheme in ("http://", "https://"):
                    session.mount(scheme, HTTPAdapter(max_retries=RETRY))
                checksums = _checksums(session, url, may_be_unlisted)
                for number, name in enumerate(missing, 1):
                    if name not in checksums and not may_be_unlisted:
                        raise FedEcgError(f"{url} has no checksum for {name}; use --data")
                    if not name.endswith(".hea"):
                        log.info(f"Downloading {database}/{name} (file {number} of {len(missing)})")
                    _fetch(session, f"{url}/{name}", folder / name, checksums.get(name))
        except requests.RequestException as error:
            reply = error.response
            cause = type(error).__name__ if reply is None else f"{reply.status_code} {reply.reason}"
            raise FedEcgError(
                f"could not download {url} ({cause}). Run again to resume, name a copy of the"
                " database with --data, or try `fed-ecg run --config demo`, which works offline"
            ) from error
    return folder


def download_archive(database: str, name: str, labels: str | None = None) -> Path:
    """Return the cache folder that holds the files of a database's `<name>.zip`.

    `labels` is a file beside the archive, which takes the place of its REFERENCE.csv.
    """
    unpacked = cache_folder() / database / name
    if unpacked.is_dir():
        return unpacked
    # The challenges may publish no checksums, but an archive has its own for each file.
    names = [f"{name}.zip", *filter(None, [labels])]
    folder = download(database, names, may_be_unlisted=True)
    with writing(unpacked), place_for_drafts(folder) as draft:
        draft.mkdir()
        _unpack(folder / names[0], name, draft)
        if labels:
            _take_labels(folder / labels, draft)
        draft.rename(unpacked)
        for each in names:
            (folder / each).unlink()
    return unpacked


def _unpack(archive: Path, inner: str, folder: Path) -> None:
    """Write the files that lie right within an archive's folder `inner`."""
    try:
        with ZipFile(archive) as files:
            for member in files.infolist():
                path = PurePosixPath(member.filename)
                if path.parent == PurePosixPath(inner) and not member.is_dir():
                    (folder / Path(path.name).name).write_bytes(files.read(member))
    except (BadZipFile, EOFError, zlib.error) as error:
        archive.unlink()
        raise FedEcgError(f"{archive.name} came damaged; run again, or use --data") from error
    if not any(folder.glob("*.hea")):
        raise FedEcgError(f"{archive} has no records in {inner}/; unpack it, and use --data")


def _take_labels(labels: Path, folder: Path) -> None:
    content = labels.read_bytes()
    labelled = {row.split(",")[0] for row in content.decode(errors="replace").split()}
    if labelled != {header.stem for header in folder.glob("*.hea")}:
        labels.unlink()
        raise FedEcgError(f"{labels.name} labels other records; run again, or use --data")
    (folder / "REFERENCE.csv").write_bytes(content)


def _checksums(session: requests.Session, url: str, may_be_absent: bool) -> dict[str, str]:
    listing = session.get(f"{url}/{CHECKSUMS}", timeout=TIMEOUT_SECONDS)
    if may_be_absent and listing.status_code == HTTPStatus.NOT_FOUND:
        return {}
    listing.raise_for_status()
    rows = (line.strip().partition(" ") for line in listing.text.splitlines())
    return {name.strip(): checksum for checksum, _, name in rows}


def _fetch(session: requests.Session, url: str, path: Path, checksum: str | None) -> None:
    partial = path.with_name(f"{path.name}.part")
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        if reply.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # else it is all here
            reply.raise_for_status()
            with partial.open(
                "ab" if reply.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
            ) as output:
                output.writelines(reply.iter_content(2**14))
    with partial.open("rb") as file:
        actual = hashlib.file_digest(file, "sha256").hexdigest()
    if checksum not in (actual, None):
        partial.unlink()
        raise FedEcgError(f"{url} does not match its checksum; run again, or use --data")
    partial.replace(path)
