import os
from pathlib import Path

import pytest
from hypothesis import settings

from gridbench.engine.core.tasks.process import ONE_BLAS_THREAD, tune_memory
from tests.browser import browser, open_page  # noqa: F401  (fixtures)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Set the test workers up as the command's own are. A second BLAS thread would spin while it waits."""
    os.environ.update(ONE_BLAS_THREAD)
    tune_memory()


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
