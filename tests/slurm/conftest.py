import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from cluster import Cluster, drain, slurm, stays_on_loopback
from support import run


@pytest.fixture(scope="session")
def new_cluster():
    if not os.path.exists("/usr/sbin/slurmctld") or not stays_on_loopback():
        assert "FATSEQ_TEST_ALL_TOOLS" not in os.environ
        pytest.skip("needs slurmctld, slurmd and munge, and a host name that stands for loopback")

    @contextlib.contextmanager
    def running(*changes):
        with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), *changes) as started:
            yield started

    return running


@pytest.fixture(scope="session")
def daemons(new_cluster):
    with new_cluster() as started:
        yield started


@pytest.fixture
def submit(daemons, tiny):
    yield lambda *words, **options: run("slurm", "submit", "--model", tiny, *words, **options)
    slurm("scancel", "--me")
    drain()
