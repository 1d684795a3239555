"""Compiled code on disk. It is only ever a shortcut: any trouble with it means compiling again."""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

LARGEST_TOTAL_BYTES = 256 << 20
_SUFFIX = ".object"


def _folder() -> Path | None:
    """None unless the folder is this user's alone, since whoever can write to it can run code here."""
    try:
        default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "to_static"
        folder = Path(os.environ.get("TO_STATIC_CACHE_DIR") or default)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder.stat()) else None
    except (OSError, RuntimeError):
        return None


def _is_private(status: os.stat_result) -> bool:
    others_can_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not others_can_write)


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def load(key: str) -> bytes | None:
    if (folder := _folder()) is None:
        return None
    path = folder / ((name := _name(key)) + _SUFFIX)
    try:
        data = path.read_bytes() if _is_private(path.stat()) else b""
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data[32:] if data[:32] == _checksum(name, data[32:]) else None


def store(key: str, code: bytes) -> None:
    if (folder := _folder()) is None:
        return
    with contextlib.suppress(OSError):
        descriptor, temporary = tempfile.mkstemp(_SUFFIX, "unfinished-", folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name := _name(key), code) + code)
            os.replace(temporary, folder / (name + _SUFFIX))
        except OSError:
            os.unlink(temporary)
        _evict(folder)


def _evict(folder: Path) -> None:
    """Remove the entries that were used longest ago."""
    entries = [(entry.stat(), entry.path) for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX)]
    excess = sum(status.st_size for status, _ in entries) - LARGEST_TOTAL_BYTES
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime) if excess > 0 else ():
        if excess > 0:
            os.unlink(path)
            excess -= status.st_size
