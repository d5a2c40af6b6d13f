import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    """Three one-thread worker processes. Without these addresses, Dask would listen on every interface."""
    with LocalCluster(
        n_workers=3,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs="CRITICAL",
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(3, timeout=60)
        yield connected
