"""Running tasks on Dask. Workers must see the study, `--out` and the store at the same paths."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar
from uuid import uuid4

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.tasks.executor import Progress, in_order, one_blas_thread
from gridbench.engine.core.tasks.pickling import LOST, PickledTask, pack, unpack
from gridbench.engine.core.tasks.shared_cache import SharedCache

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
_unpacked = SharedCache(limit=2)  # on a worker, so that a run's tasks share their study and weather


def on_cluster(
    task: Callable[[Item], Result],
    lost: Callable[[Item, str], Result],
    items: Sequence[Item],
    address: str,
    progress: Progress | None,
) -> Iterator[Result]:
    """Yield each item's result, in order, from the scheduler at `address`.

    Dask runs a dead worker's tasks again elsewhere. `lost` gives the result of one that keeps killing them.
    """
    with _connect(address) as client:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        run = uuid4().hex
        with warnings.catch_warnings():
            # Scattered data would die with its worker. In the graph it is large, but the scheduler keeps it.
            warnings.filterwarnings("ignore", "Sending large graph")
            pickled = client.submit(_identity, _pack_or_refuse(task), key=f"task-{run}")

        def result(item: Item, future: Any) -> Result:
            while not future.done():
                try:
                    future.exception(timeout=CONNECT_SECONDS)
                except TimeoutError:
                    _await_workers(client, address)  # or an unattended run could wait for ever
            try:
                found: Result = future.result()
                return found
            except KilledWorker:
                return lost(item, LOST)

        def submit(item: Item) -> Callable[[], Result]:
            future = client.submit(_run, run, pickled, [item], key=f"series-{uuid4().hex}")
            return lambda: result(item, future)

        _await_workers(client, address)
        try:
            yield from in_order(submit, items, lambda: 2 * max(sum(client.nthreads().values()), 1), progress)
        except Exception as error:
            # What a client raises once its scheduler has gone depends on the call that finds out.
            if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise ConnectionError(
                f"--scheduler: {address} dropped the run; finished series are stored"
            ) from None


def _pack_or_refuse(task: Callable[..., Any]) -> PickledTask:
    try:
        return pack(task)
    except Exception as error:
        raise InputError(
            f"--scheduler: a model cannot be sent to the workers ({error}); make it picklable, or run locally"
        ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask; install it with pip install "gridbench[dask]"') from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler: cannot reach {address!r} ({error}); "
            "give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786"
        ) from None


def _await_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"--scheduler: {address} has had no workers for {WORKER_SECONDS} s; start `dask worker {address}`"
        ) from None


def _identity(pickled: PickledTask) -> PickledTask:
    return pickled


def _run(run: str, pickled: PickledTask, items: list[Any]) -> Any:
    def prepare() -> Callable[..., Any]:
        one_blas_thread()  # never lifted, since other tasks may be running when this one ends
        return unpack(pickled)

    return _unpacked.get(run, prepare)(*items)
