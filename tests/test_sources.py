import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from xaicore import sources
from xaicore.errors import DownloadError, InputError

FILES = {"a.npy": b"first" * 1000, "b.txt": b"second"}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server. Content that ends in b"<cut>" is announced longer than it is sent."""
    served = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = served.get(self.path[1:])
            self.send_response(404 if content is None else 200)
            content = content or b""
            self.send_header("Content-Length", str(len(content) + 99 * content.endswith(b"<cut>")))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("XAICORE_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("XAICORE_DATA", str(tmp_path))
    yield served
    server.shutdown()


@pytest.fixture
def pinned(monkeypatch):
    monkeypatch.setattr(
        sources, "SANCSCREEN_SHA256", {n: hashlib.sha256(c).hexdigest() for n, c in FILES.items()}
    )


def test_the_real_files_pass_their_pinned_sums(real_data, mirror, tmp_path, monkeypatch):
    mirror |= {path.name: path.read_bytes() for path in real_data("sancscreen").iterdir()}
    monkeypatch.setenv("XAICORE_DATA", str(tmp_path))
    assert sources.locate("sancscreen") is None
    assert sources.fetch("sancscreen") == sources.locate("sancscreen") == tmp_path / "sancscreen"


@pytest.mark.parametrize("second", [None, b"tampered", b"sec<cut>"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(mirror, pinned, tmp_path, second):
    mirror |= FILES | {"b.txt": second}
    with pytest.raises(DownloadError, match="by hand"):
        sources.fetch("sancscreen")
    assert list(tmp_path.iterdir()) == []
    mirror |= FILES
    assert (sources.fetch("sancscreen") / "b.txt").read_bytes() == b"second"


def test_a_data_folder_that_cannot_be_written_gives_one_message(mirror, tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    monkeypatch.setenv("XAICORE_DATA", str(tmp_path / "file"))
    with pytest.raises(DownloadError, match="XAICORE_DATA chooses another folder"):
        sources.fetch("sancscreen")


def test_the_test_split_is_verified_by_its_git_blob_id(mirror, monkeypatch):
    git_hash_object = "ce013625030ba8dba906f756967f9e9ca394464a"  # of "hello\n"
    monkeypatch.setattr(sources, "SANCSCREEN_TEST_BLOB_IDS", {"x.npy": git_hash_object})
    mirror["x.npy"] = b"hullo\n"
    with pytest.raises(DownloadError, match="differs"):
        sources.fetch("sancscreen-test")
    mirror["x.npy"] = b"hello\n"
    assert (sources.fetch("sancscreen-test") / "x.npy").read_bytes() == b"hello\n"


def test_only_the_dataset_is_taken_from_the_leaf_archive(mirror, monkeypatch, tmp_path):
    wanted = {"Healthy leaf/image/叶.jpg": b"1", "Rust/label/a.png": b"2"}
    members = {f"top/ATLDSD/ATLDSD/{name}": content for name, content in wanted.items()}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as opened:
        for name, content in (members | {"top/train.py": b"code"}).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            opened.addfile(member, io.BytesIO(content))
    mirror[sources.ATLDSD_ARCHIVE] = archive.getvalue()
    with pytest.raises(DownloadError, match="differs"):
        sources.fetch("atldsd")
    listing = "".join(f"{hashlib.sha256(c).hexdigest()}  {name}\n" for name, c in wanted.items())
    monkeypatch.setattr(
        sources, "ATLDSD_LISTING_SHA256", hashlib.sha256(listing.encode()).hexdigest()
    )
    folder = sources.fetch("atldsd")
    assert {p.relative_to(folder).as_posix() for p in tmp_path.rglob("*") if p.is_file()} == set(
        wanted
    )


def test_absent_data_names_the_command():
    with pytest.raises(InputError, match="xaicore data fetch atldsd"):
        sources.require("atldsd")
