"""Running independent jobs here, in local processes, or on a Dask cluster."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any, Self, TypeVar

from rollouts.errors import UsageError

MAX_DEATHS = 3
"""A worker may die by chance. After this many deaths in one `map`, the job is to blame."""
PATIENCE = 30
"""Seconds to wait for a scheduler, and for its first worker."""

Job = TypeVar("Job")
Result = TypeVar("Result")


class Workers:
    """Runs jobs. A job carries all that it needs, its seed included, so any worker may run it.

    Args:
        count: local processes. With 1, jobs run in this one.
        scheduler: the address of a Dask scheduler, to use in their place.
    """

    def __init__(self, count: int = 1, scheduler: str | None = None) -> None:
        self._count, self._pool = count, None
        self._client = _connect(scheduler) if scheduler else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._client:
            self._client.close()
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def map(
        self,
        function: Callable[[Job], Result],
        jobs: Sequence[Job],
        on_rerun: Callable[[], None] = lambda: None,
    ) -> Iterator[Result]:
        """Each job's result, in order. `on_rerun` hears of each job that is begun again."""
        if self._client:
            return self._on_cluster(function, jobs, on_rerun)
        if self._count == 1:
            return map(function, jobs)
        if multiprocessing.current_process().daemon:
            raise UsageError(
                f"--workers {self._count} needs to start processes, which a daemonic process such "
                "as a worker of multiprocessing.Pool may not. Use one worker, or "
                "concurrent.futures.ProcessPoolExecutor in place of that pool."
            )
        return self._in_pool(function, jobs, on_rerun)

    def _in_pool(
        self, function: Callable[[Job], Result], jobs: Sequence[Job], on_rerun: Callable[[], None]
    ) -> Iterator[Result]:
        """A death stops the whole pool, so each job that was running then is begun again."""
        futures, deaths = [self._submit(function, job) for job in jobs], 0
        for index in range(len(jobs)):
            while isinstance(futures[index].exception(), BrokenExecutor):
                if (deaths := deaths + 1) == MAX_DEATHS:
                    raise UsageError("The workers keep dying. Is memory short? Try fewer.")
                lost = [i for i in range(index, len(jobs)) if futures[i].exception()]
                for _ in lost[: self._count]:
                    on_rerun()
                for i in lost:
                    futures[i] = self._submit(function, jobs[i])
            yield futures[index].result()

    def _submit(self, function: Callable[[Job], Result], job: Job) -> Future[Result]:
        from loky import get_reusable_executor

        self._pool = pool = get_reusable_executor(self._count, timeout=None)  # new, if it broke
        return pool.submit(function, job)

    def _on_cluster(
        self, function: Callable[[Job], Result], jobs: Sequence[Job], on_rerun: Callable[[], None]
    ) -> Iterator[Result]:
        """Dask runs a lost job again by itself. Each job signs in, so that the count is known."""
        from distributed import KilledWorker, Queue

        assert self._client
        begun = Queue(client=self._client)
        futures = [self._client.submit(_Errand(begun, function, job), pure=False) for job in jobs]
        try:
            for future in futures:
                yield future.result()
        except KilledWorker:
            raise UsageError("The cluster's workers keep dying. See their logs.") from None
        for _ in range(begun.qsize() - len(jobs)):
            on_rerun()
        begun.close()


class _Errand:
    """A job in one piece, so that Dask does not look inside it."""

    def __init__(self, begun: Any, function: Callable[[Any], Any], job: Any) -> None:
        self._begun, self._function, self._job = begun, function, job

    def __call__(self) -> Any:
        self._begun.put(1)
        return self._function(self._job)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('--scheduler needs Dask. In a checkout: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        client.close()
        raise UsageError(f"The scheduler at {address} has no workers. Run dask worker.") from None
    return client
