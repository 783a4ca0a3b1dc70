"""Results kept on disk under a digest of all that they depend on, the package's code included."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy

from fed_ecg.files import replacing

Arrays = dict[str, np.ndarray]

SIZE_LIMIT = 4 * 2**30


def cache_folder() -> Path:
    """Return FED_ECG_CACHE or the user's cache folder. Only its owner may read it."""
    folder = Path(os.environ.get("FED_ECG_CACHE") or platformdirs.user_cache_dir("fed-ecg"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder.resolve()


def digest(*parts: object) -> str:
    """Hash arrays by their content and other values by their `repr`."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(np.ascontiguousarray(part).data)
            part = (part.shape, part.dtype)
        total.update(f"{part!r}\0".encode())
    return total.hexdigest()


def cached(compute: Callable[[], Arrays], *inputs: object) -> Arrays:
    """Return what `compute` gives. `inputs` must determine it."""
    path = cache_file(*inputs)
    with suppress(FileNotFoundError, safetensors.SafetensorError):
        return safetensors.numpy.load(path.read_bytes())
    return write_arrays(path, compute())


def cache_file(*inputs: object) -> Path:
    """Return the place of the result that `inputs` determine."""
    return cache_folder() / "results" / f"{digest(_code_digest(), *inputs)}.safetensors"


def write_arrays(path: Path, arrays: Arrays) -> Arrays:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays))  # `save_file` hides an OSError
    return arrays


def trim_cache() -> None:
    """Delete the oldest results beyond SIZE_LIMIT."""
    with suppress(FileNotFoundError):  # another run is trimming too
        files = {path: path.stat() for path in cache_folder().glob("results/*.safetensors")}
        size = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime):
            size += files[path].st_size
            if size > SIZE_LIMIT:
                path.unlink()


@cache
def _code_digest() -> str:
    package = Path(__file__).parent
    sources = sorted(
        [
            *package.glob("beats/**/*.py"),
            *package.glob("model/*.py"),
            *package.glob("training/**/*.py"),
            *package.glob("trained/*.onnx"),
        ]
    )
    libraries = map(version, ("bottleneck", "numpy", "onnxruntime", "scipy", "torch"))
    return digest(*(path.read_bytes() for path in sources), *libraries)
