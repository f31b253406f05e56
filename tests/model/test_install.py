"""Downloading from a hub on loopback, and assembling the real default bundle."""

import hashlib
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from wildhash.errors import WildhashError
from wildhash.home import home
from wildhash.model import Bundle
from wildhash.model.download import HubFile, fetch

CONTENT = bytes(range(256)) * 100_000
FILE = HubFile("maker/model", "0" * 40, "model.safetensors", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def hub(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
            server.starts.append(start)
            self.send_response(server.status or (206 if start else 200))
            self.send_header("Content-Length", str(len(CONTENT) - start))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}")
            self.end_headers()
            self.wfile.write(server.content[start:])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.starts, server.content, server.status = [], CONTENT, None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setenv("WILDHASH_HOME", str(tmp_path))
        yield server
        server.shutdown()


def test_a_stopped_download_carries_on_and_is_never_fetched_twice(hub):
    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(FILE, stop)
    for _ in range(2):
        assert fetch(FILE, lambda *_: None).read_bytes() == CONTENT
    assert len(hub.starts) == 2


def test_a_download_resumes_from_what_arrived(hub):
    partial = home() / "bases" / FILE.sha256 / f"{FILE.name}.partial"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(CONTENT[:1000])
    assert fetch(FILE, lambda *_: None).read_bytes() == CONTENT
    assert hub.starts == [1000]


def test_a_wrong_download_is_refused_and_the_next_starts_clean(hub):
    hub.content = CONTENT[::-1]
    with pytest.raises(WildhashError, match="fails its checksum"):
        fetch(FILE, lambda *_: None)
    hub.content = CONTENT
    assert fetch(FILE, lambda *_: None).read_bytes() == CONTENT


def test_a_failed_download_is_one_line(hub):
    hub.status = 404
    with pytest.raises(WildhashError, match="could not download") as raised:
        fetch(FILE, lambda *_: None)
    assert "\n" not in str(raised.value)


def test_install_needs_no_torch_fits_a_pi_and_repairs_damage(bundle, tmp_path):
    script = """
import sys
from wildhash.model import install_default
install_default(sys.argv[1])
assert "torch" not in sys.modules
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""
    folder = tmp_path / "copy"
    folder.mkdir()
    shutil.copy(bundle.folder / "bundle.json", folder)
    peak_kb = int(subprocess.check_output([sys.executable, "-c", script, folder]))
    assert peak_kb < 1_200_000
    Bundle(folder).verify()
    assert Bundle(folder).manifest == bundle.manifest
