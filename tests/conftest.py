"""Fixtures for the whole suite: a clean environment, and clusters to run scripts on."""

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import hpcgen
from tests.labs.clusters import LABS, LsfCluster, SlurmCluster, need, slurm_lab
from tests.labs.pbs_cluster import PbsCluster

settings.register_profile(
    "suite",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("suite")

# pytest may be run from a virtual environment that is not activated.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

# With a Slurm lab for each worker, no test waits for another's GPUs.
if labs := os.environ.get("HPCGEN_TEST_SLURM_LABS", "").split():
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    os.environ["SLURM_LAB_DIR"] = labs[worker % len(labs)]

# Under `&` or nohup, jobs would inherit these as ignored, which bash cannot undo. A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite the golden files from the current output")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes many seconds, so it starts first and the others run beside it")
    # A worker that is handed a batch of slow neighbours would finish long after the rest.
    if getattr(config.option, "maxschedchunk", 0) is None:
        config.option.maxschedchunk = 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Spreads each file over a parallel run, so that tests which sleep run beside tests which compute."""
    if not hasattr(config, "workerinput"):
        return
    long, files = [], {}
    for item in items:
        (long if item.get_closest_marker("long") else files.setdefault(item.path, [])).append(item)
    places = {item: (index + 0.5) / len(file) for file in files.values() for index, item in enumerate(file)}
    items[:] = sorted(places, key=places.get)
    # Each worker begins with two tests in a row.
    for index, item in enumerate(long):
        items.insert(2 * index, item)


@pytest.fixture(autouse=True)
def _isolated_environment(monkeypatch, tmp_path):
    """Hide the developer's own settings, profiles and GPUs."""
    for name in list(os.environ):
        if name.startswith("HPCGEN_") and not name.startswith("HPCGEN_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, f"{tmp_path}-{name.lower()}")
    # Shared, so that the templates are compiled once.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent / "cache"))


@pytest.fixture
def golden(request):
    """golden(name, text) compares the text with tests/golden/NAME. A missing file fails."""

    def compare(name, text):
        path = Path(__file__).parent / "golden" / name
        text = text.replace(f"hpcgen {hpcgen.__version__}", "hpcgen VERSION")
        text = re.sub(r"Checksum [0-9a-f]{8}", "Checksum SUM", text)  # which covers the version
        if request.config.getoption("--update-golden"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        assert path.exists(), f"{path} is missing: run pytest --update-golden, and read it"
        assert text == path.read_text()

    return compare


@pytest.fixture
def slurm():
    with SlurmCluster() as cluster:
        yield cluster


@pytest.fixture
def lsf(tmp_path_factory):
    with LsfCluster(tmp_path_factory.mktemp("lsf")) as cluster:
        yield cluster


@pytest.fixture
def pbs(tmp_path_factory):
    with PbsCluster(tmp_path_factory.mktemp("pbs")) as cluster:
        yield cluster


@pytest.fixture(params=["slurm", "lsf", "pbs"])
def cluster(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def mpi_hello(tmp_path_factory):
    """mpi_hello("openmpi" or "mpich") is the path, on every node, of labs/hello.c built with that MPI."""
    shared = slurm_lab().get("SLURM_LAB_SHARED") or tmp_path_factory.getbasetemp()
    with tempfile.TemporaryDirectory(prefix="mpi-", dir=shared) as folder:

        @functools.cache
        def build(mpi):
            compiler = f"mpicc.{mpi}"
            need(shutil.which(compiler), f"{compiler} is missing: install lib{mpi}-dev")
            program = Path(folder, f"hello-{mpi}")
            subprocess.run([compiler, "-o", program, LABS / "hello.c"], check=True)
            return program

        yield build
