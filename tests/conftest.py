import os
import socket
from pathlib import Path

import pytest
import torch
from hypothesis import settings

# Triton reads this when it is imported, which PyG does.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

from hyperform import api
from hyperform.cli import main

REPORT = api.Run.report

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """Each test is seeded, has its own download cache, and reaches no other machine."""
    torch.manual_seed(0)
    monkeypatch.setenv("HYPERFORM_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("HYPERFORM_DATA", raising=False)
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if host not in ("127.0.0.1", "localhost"):
            raise OSError("tests have no network")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True, scope="session")
def _reports_are_not_drawn():
    """A report costs more than a small fit, so only the tests that use `reports` draw one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(api.Run, "report", lambda run, out=None: None)
        yield


@pytest.fixture(autouse=True, scope="session")
def _rankers_train_briefly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hyperform.models.ranker._STEPS", 120)
        yield


@pytest.fixture(autouse=True)
def _meshes_are_subdivided_less(request, monkeypatch):
    """Subdividing each tiny mesh to 1,000 faces is slow, so only the tests that use `fine_meshes` do."""
    if "fine_meshes" not in request.fixturenames:
        monkeypatch.setattr("hyperform.data.kinds.meshes._MIN_FACES", 40)


@pytest.fixture
def fine_meshes():
    pass


@pytest.fixture
def reports(monkeypatch):
    monkeypatch.setattr(api.Run, "report", REPORT)


@pytest.fixture
def data_root():
    root = Path(__file__).parents[2] / "shared" / "data"
    if not root.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return root


@pytest.fixture
def threads():
    """Sets torch's number of threads for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `hyperform` in an empty folder, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
