"""Safetensors files, written atomically and read with a checksum."""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from to_static.ir import ConversionError, InvalidProgram

FilePath = str | os.PathLike[str]


def with_suffix(path: FilePath, suffix: str) -> str:
    if not os.path.basename(path):
        raise ValueError(f"the path is the start of a file's name, such as 'folder/model', not {os.fspath(path)!r}")
    return os.fspath(path) + suffix


def write_atomically(path: FilePath, write: Callable[[Path], object]) -> None:
    """`write` fills a file beside `path`, which then takes its place. Until then an earlier file stays whole."""
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith((os.sep, "/")):
        raise IsADirectoryError(f"{os.fspath(path)!r} is a folder, and the name of a file is needed")
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".unfinished-{secrets.token_hex(8)}")
    try:
        unfinished.touch(exist_ok=False)
        mode = (target if target.exists() else unfinished).stat().st_mode
        write(unfinished)
        # Windows flushes only a file that is open for writing, and removes only one that could be.
        with open(unfinished, "r+b") as file:
            os.fsync(file.fileno())
        unfinished.chmod(mode)
        unfinished.replace(target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            unfinished.chmod(0o600)
            unfinished.unlink()


def _checksum(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> str:
    layout = [[name, array.dtype.name, array.shape] for name, array in sorted(arrays.items())]
    digest = hashlib.sha256(json.dumps([sorted(metadata.items()), layout]).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_arrays(path: FilePath, arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # Safetensors has no complex128, so each such number is stored as two floats.
    if pairs := [name for name, array in arrays.items() if array.dtype == np.complex128]:
        arrays.update({name: arrays[name][..., None].view(np.float64) for name in pairs})
        metadata = {**metadata, "complex128": json.dumps(pairs)}
    metadata = {**metadata, "sha256": _checksum(arrays, metadata)}
    try:
        write_atomically(path, lambda file: safetensors.numpy.save_file(arrays, file, metadata))
    except safetensors.SafetensorError as error:
        raise OSError(f"{os.fspath(path)} could not be written: {error}") from None


def read_arrays(path: FilePath, versions: dict[str, int]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """`versions` gives the newest version that can be read of each format. A file of no format has no checksum."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        is_pickle = file.read(2) in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK")
    try:
        with safetensors.safe_open(name, "np") as opened:
            metadata = dict(opened.metadata() or {})
            _require_version(name, metadata, versions)
            arrays = {key: opened.get_tensor(key) for key in opened.keys()}
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        advice = " Pickles are never loaded: convert the values to NumPy arrays, and save those." * is_pickle
        raise ValueError(f"{name} is cut short, damaged or not a safetensors file ({error}).{advice}") from None
    if "to_static" in metadata and metadata.pop("sha256", None) != _checksum(arrays, metadata):
        raise ValueError(f"{name} is damaged or was altered: its checksum is wrong")
    with understanding(name):
        for key in json.loads(metadata.get("complex128", "[]")) if "to_static" in metadata else ():
            arrays[key] = arrays[key].view(np.complex128)[..., 0]
    return arrays, metadata


@contextlib.contextmanager
def understanding(path: FilePath) -> Iterator[None]:
    """Around code that relies on a file's contents being as they were written."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        RecursionError,
        MemoryError,
        InvalidProgram,
        ConversionError,
    ) as error:
        raise ValueError(f"{os.fspath(path)} is damaged: {type(error).__name__}: {str(error)[:300]}") from None


def _require_version(name: str, metadata: dict[str, str], versions: dict[str, int]) -> None:
    if "to_static" in metadata:
        kind, _, version = metadata["to_static"].partition(" ")
        if kind not in versions:
            raise ValueError(f"{name} holds a {kind[:20]!r}, not a {' or '.join(versions)}")
        if version not in map(str, range(1, versions[kind] + 1)):
            raise ValueError(f"{name} has format version {version[:20]}, which needs a newer to_static")
