"""Running independent tasks on threads, on local processes or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from stationcast.utils.errors import InputError, InvalidOptionError, UnavailableError
from stationcast.utils.notes import Note
from stationcast.utils.progress import log_progress
from stationcast.utils.threads import count_cpu_cores, limit_threads, map_in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
# Starting processes takes about a second, which fewer light tasks than this would not repay.
MIN_TASKS_FOR_PROCESSES = 24
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


def _try_call(function: Callable[[Item], Result], item: Item) -> Result | Exception:
    try:
        with limit_threads(1):
            return function(item)
    except Exception as error:  # one station's failure must not stop the others
        return error


def convert_error_to_note(error: Exception) -> Note:
    if isinstance(error, InputError):
        return error.note
    return Note("fault", f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Workers:
    """Where tasks run.

    `jobs` is the number of local workers (default: all cores). `scheduler` is a Dask scheduler's
    address, a Dask client, or any `Executor`.
    """

    jobs: int | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= 1024:
            raise InvalidOptionError(f"The number of jobs must be from 1 to 1024, not {self.jobs}.")

    @contextmanager
    def _open_executor(self) -> Iterator[Executor]:
        if self.scheduler is None:
            from loky import get_reusable_executor

            yield get_reusable_executor(
                self.jobs or count_cpu_cores(), env=_SINGLE_THREAD_ENVIRONMENT
            )
        elif isinstance(self.scheduler, Executor):
            yield self.scheduler
        elif isinstance(self.scheduler, str):
            try:
                from distributed import Client

                client = Client(self.scheduler, timeout=10, set_as_default=False)
            except ImportError:
                raise UnavailableError(
                    "A cluster needs Dask. Install the project with its dask extra."
                ) from None
            except (OSError, ValueError) as error:
                raise UnavailableError(
                    f"No Dask scheduler answers at {self.scheduler}: {error}"
                ) from None
            with client:
                yield client.get_executor(pure=False)
        else:
            yield self.scheduler.get_executor(pure=False)

    def map_tasks(
        self, function: Callable[[Item], Result], items: Sequence[Item], is_expensive: bool = False
    ) -> list[Result | Exception]:
        """Return the result or the exception for each of `items`, whichever workers run them.

        A single local task raises its exception. With `is_expensive`, processes are used as soon as
        there is a task for each worker.
        """
        worker_count = self.jobs or count_cpu_cores()
        if self.scheduler is None and len(items) == 1:
            with limit_threads(worker_count):
                return [function(items[0])]
        min_task_count = worker_count if is_expensive else MIN_TASKS_FOR_PROCESSES
        if self.scheduler is None and (worker_count == 1 or len(items) < min_task_count):

            def run_task(index: int) -> Result | Exception:
                log_progress(f"Task {index + 1} of {len(items)}")
                return _try_call(function, items[index])

            with limit_threads(worker_count):
                return map_in_threads(run_task, range(len(items)))
        with self._open_executor() as executor:
            futures = [executor.submit(_try_call, function, item) for item in items]
            results = []
            try:
                for future in futures:
                    error = future.exception()
                    results.append(error if isinstance(error, Exception) else future.result())
                    log_progress(f"Task {len(results)} of {len(items)}")
            finally:
                for future in futures[len(results) :]:
                    future.cancel()
            return results
