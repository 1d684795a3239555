"""Fetching weights."""

import hashlib
import shutil
import urllib.parse
import urllib.request
from pathlib import Path

from to_static.storage.files import write_atomically

__all__ = ["get_weights_path_from_url"]


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of a copy under `~/.cache/to_static_weights`, which is downloaded once."""
    name = f"{hashlib.sha256(f'{url} {md5sum}'.encode()).hexdigest()[:16]}-{Path(urllib.parse.urlsplit(url).path).name}"
    path = Path.home() / ".cache" / "to_static_weights" / name

    def download(target: Path) -> None:
        with urllib.request.urlopen(url, timeout=60) as response, open(target, "w+b") as file:
            shutil.copyfileobj(response, file)
            file.seek(0)
            if md5sum not in (None, hashlib.file_digest(file, "md5").hexdigest()):
                raise ValueError(f"{url} does not have the MD5 sum {md5sum}")

    if not path.exists():
        write_atomically(path, download)
    return str(path)
