"""Fetching weights."""

import hashlib
import http.client
import re
import shutil
import urllib.parse
import urllib.request
from pathlib import Path

from to_static.storage.files import write_atomically

__all__ = ["get_weights_path_from_url"]


def _md5(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _fetch(url: str, target: Path) -> None:
    with urllib.request.urlopen(url, timeout=60) as response, open(target, "wb") as file:
        try:
            shutil.copyfileobj(response, file)
        except http.client.IncompleteRead as error:
            raise ConnectionError(f"the download of {url} was cut off after {file.tell()} bytes") from error
        # A body that is read in parts may end early with no error.
        length = "" if "Transfer-Encoding" in response.headers else response.headers.get("Content-Length", "").strip()
        if length.isdecimal() and file.tell() < int(length):
            raise ConnectionError(f"the download of {url} was cut off after {file.tell()} of {length} bytes")


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of a copy under `~/.cache/to_static_weights`, which is downloaded again only if it is damaged."""
    # Windows allows none of these in a file's name.
    ending = re.sub(r'[<>:"\\|*]', "_", Path(urllib.parse.urlsplit(url).path).name)
    name = f"{hashlib.sha256(f'{url} {md5sum}'.encode()).hexdigest()[:16]}-{ending}"
    path = Path.home() / ".cache" / "to_static_weights" / name
    # Without the caller's sum, the one that a whole download had is kept.
    record = path.with_name(f"{name}.md5")

    def download(target: Path) -> None:
        _fetch(url, target)
        found = _md5(target)
        if md5sum is None:
            write_atomically(record, lambda file: file.write_text(found))
        elif found != md5sum.lower():
            raise ValueError(f"{url} has the MD5 sum {found}, not {md5sum}")

    expected = record.read_text(errors="replace") if md5sum is None and record.exists() else md5sum
    if expected is None or not path.exists() or _md5(path) != expected.lower():
        write_atomically(path, download)
    return str(path)
