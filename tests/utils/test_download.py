"""Only a whole file is kept or given. The server is the test's own, on loopback."""

import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from to_static.utils.download import get_weights_path_from_url

BODY = bytes(range(256)) * 400
MD5 = hashlib.md5(BODY).hexdigest()
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"
SIZED = OK + b"Content-Length: %d\r\n\r\n" % len(BODY) + BODY
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % len(BODY) + BODY + b"\r\n0\r\n\r\n"
UNSIZED = OK + b"\r\n" + BODY


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A URL, and the list of replies that are still to be sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(replies.pop(0))

    replies = []
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1:weights", replies
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("md5sum", [None, MD5, MD5.upper()])
@pytest.mark.parametrize("reply", [SIZED, CHUNKED, UNSIZED], ids=["sized", "chunked", "unsized"])
def test_a_whole_file_is_fetched_once(reply, md5sum, served):
    url, replies = served
    replies += [reply, reply]
    path = get_weights_path_from_url(url, md5sum)
    assert get_weights_path_from_url(url, md5sum) == path and Path(path).read_bytes() == BODY and len(replies) == 1


FAILURES = {
    "short": (SIZED[:-1], None, ConnectionError, "cut off after 102399 of 102400 bytes"),
    "within a chunk": (CHUNKED[:-1000], None, ConnectionError, "cut off"),
    "between chunks": (CHUNKED[:-5], None, ConnectionError, "cut off"),
    "no reply": (b"", None, ConnectionError, "closed"),
    "short with no length": (UNSIZED[:-1], MD5, ValueError, "MD5"),
    "altered": (SIZED[:-1] + b"?", MD5, ValueError, "MD5"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_download_leaves_nothing(failure, served, tmp_path):
    (url, replies), (reply, md5sum, error, message) = served, FAILURES[failure]
    replies += [reply, SIZED]
    with pytest.raises(error, match=message):
        get_weights_path_from_url(url, md5sum)
    assert files_in(tmp_path) == []
    assert Path(get_weights_path_from_url(url, md5sum)).read_bytes() == BODY


def test_ctrl_c_leaves_nothing(served, tmp_path, monkeypatch):
    def interrupted(source, target):
        target.write(source.read()[:100])
        raise KeyboardInterrupt

    served[1].append(SIZED)
    monkeypatch.setattr(shutil, "copyfileobj", interrupted)
    with pytest.raises(KeyboardInterrupt):
        get_weights_path_from_url(served[0])
    assert files_in(tmp_path) == []


@pytest.mark.parametrize(("md5sum", "is_alone"), [(MD5, True), (None, False), (None, True)])
def test_a_damaged_copy_is_fetched_again(md5sum, is_alone, served, tmp_path):
    url, replies = served
    replies += [SIZED, SIZED]
    path = Path(get_weights_path_from_url(url, md5sum))
    for file in files_in(tmp_path) if is_alone else ():
        file.unlink()
    path.write_bytes(BODY[:100])
    assert Path(get_weights_path_from_url(url, md5sum)).read_bytes() == BODY
