import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.browser import browser, open_page  # noqa: F401  (fixtures)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Give the test workers one BLAS thread, as a run has. A second would spin while it waits."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """Spare the garbage collector the millions of objects that the imports made."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def shared():
    """Real data, which lives beside the checkout because it may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "studies").is_dir():
        pytest.skip("no real data beside the checkout")
    return folder


@pytest.fixture
def cluster():
    """A Dask cluster of one worker, in this process and on loopback."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as started:
        yield started
