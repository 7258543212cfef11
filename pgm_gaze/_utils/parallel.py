"""Run independent tasks in joblib's processes or on a Dask cluster."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar
from functools import partial
from itertools import chain
from typing import NamedTuple, cast

from pgm_gaze._utils.progress import is_quiet, track_progress
from pgm_gaze.exceptions import InputError, check_count, import_extra

type Tasks = Sequence[Callable[[], object]]
type StateCapture = Callable[[], Callable[[], None]]

CONNECT_TIMEOUT, WORKER_TIMEOUT = 10, 60  # seconds
BATCH_SIZE_PER_WORKER = 128  # results stay in memory until their batch has finished


class Workers(NamedTuple):
    worker_count: int = 1
    run_tasks: Callable[[Tasks], Iterator[object]] | None = None  # None: run in this process


_workers = ContextVar("workers", default=Workers())  # noqa: B039
_state_captures: list[StateCapture] = []


def share_with_workers(capture: StateCapture) -> StateCapture:
    """Register process state that workers need, such as the time limit.

    Parameters
    ----------
    capture : callable
        Called in this process when tasks are dispatched. It returns a picklable function, which
        a worker calls before each task, in the task's own `contextvars.Context`.

    Returns
    -------
    callable
        `capture`, so that this is a decorator.
    """
    _state_captures.append(capture)
    return capture


@contextmanager
def parallel(jobs: int = 1, scheduler: str | None = None) -> Iterator[None]:
    """Distribute the work on images and attributes inside a ``with`` block.

    The results equal those of a single process.

    Parameters
    ----------
    jobs : int
        The number of processes, or -1 for one per core.
    scheduler : str, optional
        The address of a Dask scheduler, as an alternative to `jobs`. Its workers must see the
        images under the same paths.

    Raises
    ------
    InputError
        If both parameters are specified, or the cluster is unreachable or has no worker.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> with pg.parallel(jobs=2):  # doctest: +SKIP
    ...     densities = pg.FixationCRF.load().predict_proba(pg.sample_gaze(8))
    """
    check_count("jobs (or -1 for all cores)", 1 if jobs == -1 else jobs, 1)
    if scheduler and jobs != 1:
        raise InputError("specify jobs or scheduler, not both: the cluster sets the worker count")
    with ExitStack() as stack:
        workers = _connect_to_cluster(scheduler, stack) if scheduler else _create_process_pool(jobs)
        stack.callback(_workers.reset, _workers.set(workers))
        yield


def get_worker_count() -> int:
    """Return the number of workers of the enclosing `parallel` block, or 1."""
    return _workers.get().worker_count


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterator[Result]:
    """Apply `function` to `items`, on the workers of the enclosing `parallel` block, if any.

    Parameters
    ----------
    function : callable
        Must be serializable by cloudpickle.
    items : sequence
    description : str
        The label of the progress bar.

    Returns
    -------
    iterator
        The results, computed lazily, in the order of `items`.
    """
    worker_count, run_tasks = _workers.get()
    if run_tasks is None or len(items) < 2:
        return map(function, track_progress(items, description))
    batch_size = BATCH_SIZE_PER_WORKER * worker_count
    results = chain.from_iterable(
        run_tasks(_build_tasks(function, items[start : start + batch_size]))
        for start in range(0, len(items), batch_size)
    )
    return (cast(Result, next(results)) for _ in track_progress(items, description))


def _build_tasks[Item](function: Callable[[Item], object], items: Sequence[Item]) -> Tasks:
    restorers = [capture() for capture in _state_captures]
    return [partial(_run_isolated, restorers, function, item) for item in items]


def _run_isolated[Item](restorers: Tasks, function: Callable[[Item], object], item: Item) -> object:
    """Run one task without nested parallelism, scikit-learn's included, or progress bars."""
    from joblib import parallel_config

    context = Context()
    context.run(is_quiet.set, True)
    for restore in restorers:
        context.run(restore)
    with parallel_config(backend="sequential"):
        return context.run(function, item)


def _create_process_pool(jobs: int) -> Workers:
    if jobs == 1:
        return Workers()
    from joblib import Parallel, delayed, effective_n_jobs

    def run_tasks(tasks: Tasks) -> Iterator[object]:
        pool = Parallel(jobs, "loky", return_as="generator", max_nbytes=None)
        try:
            yield from pool(delayed(task)() for task in tasks)
        except BrokenExecutor as error:
            raise _build_worker_error(error) from None

    return Workers(effective_n_jobs(jobs), run_tasks)


def _connect_to_cluster(address: str, stack: ExitStack) -> Workers:
    """Use Dask directly: joblib runs tasks locally once a cluster has only one thread."""
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    stack.enter_context(client)
    stack.enter_context(warnings.catch_warnings())
    # The suggested alternative, scattering, loses the data if its worker dies.
    warnings.filterwarnings("ignore", "Sending large graph")
    disconnect_message = f"the Dask scheduler at {address} has stopped responding"

    def wait_for_worker() -> None:
        try:
            client.wait_for_workers(1, WORKER_TIMEOUT)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no worker") from None
        except OSError:
            raise InputError(disconnect_message) from None

    def run_tasks(tasks: Tasks) -> Iterator[object]:
        try:
            for future in client.map(operator.call, tasks, key="pgm_gaze", pure=False):
                while not future.done():
                    try:
                        future.exception(CONNECT_TIMEOUT)  # waits without raising the task's error
                    except TimeoutError:
                        wait_for_worker()
                yield future.result()
        except distributed.KilledWorker as error:
            raise _build_worker_error(error) from None
        except CancelledError, distributed.comm.CommClosedError:
            raise InputError(f"{disconnect_message}, or the tasks were cancelled") from None

    wait_for_worker()
    return Workers(max(sum(client.nthreads().values()), 1), run_tasks)


def _build_worker_error(error: BaseException) -> InputError:
    cause = str(error).split("\n")[0]
    return InputError(f"workers died, possibly out of memory: {cause}")
