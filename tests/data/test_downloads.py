"""Fetching and caching, from publishers that are folders or a local server."""

import hashlib
import io
import re
import shutil
import ssl
import subprocess
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import hyperform
from hyperform import InputError
from hyperform.data.named import PUBLISHED, corpora, store
from tests.helpers import written


def packed(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path.as_uri()


def animals(tmp_path, **more):
    url = packed(tmp_path / "zoo.tgz", {"zoo/ant/1.obj": b"ant", "zoo/bee/1.obj": b"bee"} | more)
    return store.Published("zoo", ("ant", "bee"), store.archive(url, "zoo"), lambda _, folder: folder / "ant/1.obj")


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: shutil.rmtree(folder / "bee"),
        lambda folder: (folder / "ant/1.obj").write_bytes(b"a"),
        lambda folder: (folder / "ant/1.obj").unlink(),
    ],
)
def test_a_damaged_cache_is_fetched_again_and_kept_until_then(tmp_path, damage):
    published, cached = animals(tmp_path), tmp_path / "cache/zoo"
    published.load("zoo", None)
    (tmp_path / "zoo.tgz").rename(tmp_path / "away")
    written(cached, "", "notes.txt")
    published.load("zoo", None)
    damage(cached)
    with pytest.raises(InputError, match="Cannot download"):
        published.load("zoo", None)
    assert (cached / "ant").is_dir()
    (tmp_path / "away").rename(tmp_path / "zoo.tgz")
    assert published.load("zoo", None).read_bytes() == b"ant"
    assert (cached / "notes.txt").exists()


def test_a_cache_that_cannot_be_read_is_fetched_again(tmp_path):
    url = written(tmp_path, "<html>").as_uri()
    published = store.plain_files("some", [url], lambda _, folder: int((folder / "table.csv").read_text()))
    with pytest.raises(InputError, match="damaged"):
        published.load("some", None)
    written(tmp_path, "7")
    assert published.load("some", None) == 7


def test_tar_needs_no_filter_and_stays_in_its_folder(tmp_path, monkeypatch):
    # Before Python 3.11.4, these take no filter.
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    monkeypatch.delattr(tarfile.TarFile, "extract")
    with pytest.raises(InputError, match="lies outside"):
        animals(tmp_path, **{str(tmp_path / "stray"): b"x"}).load("zoo", None)
    assert not (tmp_path / "stray").exists()
    assert animals(tmp_path).load("zoo", None).read_bytes() == b"ant"


def test_a_known_set_is_checked(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(store.KNOWN, "some", hashlib.sha256(b"true").hexdigest())
    (root := tmp_path / "root/some").mkdir(parents=True)
    published = store.plain_files("some", [written(root, "changed").as_uri()], lambda _, folder: folder)
    with pytest.raises(InputError, match="checksum is not the expected one"):
        published.load("some", None)
    assert published.load("some", root.parent) == root
    assert "not the published files" in caplog.text
    written(root, "true")
    assert published.load("some", None) == tmp_path / "cache/some"


def test_the_checksums_are_those_of_the_public_files(data_root):
    checksums = {
        published.folder: store.checksum(data_root / published.folder / file for file in published.files)
        for published in (*PUBLISHED.values(), corpora.EWT)
        if published.folder in store.KNOWN
    }
    assert checksums == store.KNOWN


@pytest.mark.parametrize("name", ["texas", "actor", "squirrel", "cora", "disease", "multi30k"])
def test_an_address_on_github_names_a_commit(name, monkeypatch):
    requested = []

    def unreachable(url, path):
        requested.append(url)
        raise OSError(url)

    monkeypatch.setattr(store, "download", unreachable)
    with pytest.raises(InputError, match="Cannot download"):
        hyperform.inspect(name)
    assert re.search("/[0-9a-f]{40}/", requested[0])


def test_a_failed_download_says_where_the_files_go_and_leaves_nothing(tmp_path):
    (tmp_path / "first").write_text("arrives")
    published = store.plain_files("some/raw", [(tmp_path / name).as_uri() for name in ("first", "second")], None)
    with pytest.raises(InputError, match=r"Cannot download some: .*second.*DIR/some/raw.*--data-root"):
        published.load("some", None)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_certifis_certificates_are_trusted(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/{written(tmp_path, 'a,b').name}"
        try:
            with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
                store.download(url, tmp_path / "got")
            monkeypatch.setattr(store.certifi, "where", lambda: tmp_path / "cert")
            store.download(url, tmp_path / "got")
        finally:
            server.shutdown()
    assert (tmp_path / "got").read_text() == "a,b"
