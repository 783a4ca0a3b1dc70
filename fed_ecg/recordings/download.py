"""A resumable, checksummed download from PhysioNet. pooch can't resume a broken one."""

import hashlib
import os
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry

from fed_ecg.cache import cache_folder
from fed_ecg.errors import FedEcgError
from fed_ecg.progress import log
from fed_ecg.proxies import direct_if_local

PHYSIONET = "https://physionet.org/files"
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


def download(database: str, records: Sequence[str]) -> Path:
    """Return the cache folder of a database, after fetching the records that it lacks."""
    folder = cache_folder() / database
    names = [f"{record}.{kind}" for record in records for kind in ("hea", "dat", "atr")]
    missing = [name for name in names if not (folder / name).exists()]
    if not missing:
        return folder
    url = f"{os.environ.get('FED_ECG_MIRROR', PHYSIONET).rstrip('/')}/{database}/1.0.0"
    folder.mkdir(exist_ok=True)
    try:
        with direct_if_local(url), requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=RETRY))
            listing = session.get(f"{url}/SHA256SUMS.txt", timeout=TIMEOUT_SECONDS)
            listing.raise_for_status()
            words = listing.text.split()
            checksums = dict(zip(words[1::2], words[::2], strict=False))
            for number, name in enumerate(missing, 1):
                if name.endswith(".dat"):
                    log.info(f"Downloading {database}/{name} (file {number} of {len(missing)})")
                _fetch(session, f"{url}/{name}", folder / name, checksums.get(name))
    except requests.RequestException as error:
        reply = error.response
        cause = type(error).__name__ if reply is None else f"{reply.status_code} {reply.reason}"
        raise FedEcgError(
            f"could not download {url} ({cause}). Run again to resume, name a copy"
            " of the database with --data, or try `fed-ecg run --config demo`, which works offline"
        ) from error
    return folder


def _fetch(session: requests.Session, url: str, path: Path, checksum: str | None) -> None:
    partial = path.with_name(f"{path.name}.part")
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        if reply.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # else it is all here
            reply.raise_for_status()
            with partial.open(
                "ab" if reply.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
            ) as file:
                file.writelines(reply.iter_content(2**14))
    if hashlib.sha256(partial.read_bytes()).hexdigest() != checksum:
        partial.unlink()
        raise FedEcgError(f"{url} does not match its checksum; run again, or use --data")
    partial.replace(path)
