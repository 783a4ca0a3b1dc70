"""Independent jobs on several cores. numpy, ONNX Runtime and torch release the GIL to compute."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from threading import Lock, local

from threadpoolctl import ThreadpoolController

MOST_THREADS = 8  # each also runs some Python, and holds its job in memory

CORES = os.process_cpu_count() or 1
_thread = local()


def use_threads(count: int) -> None:
    """Limit the threads that the calling thread's jobs get, as when its siblings fill the cores."""
    _thread.allowance = count


def in_threads[Job, Result](function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Return `function(job)` for each job, in order."""
    return list(streamed(function, jobs, ahead=1000))


def streamed[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], ahead: int = 1
) -> Iterator[Result]:
    """Yield `function(job)` for each job in order, with at most `ahead` more waiting than run."""
    threads = _allowance()
    first = list(islice(jobs := iter(jobs), 2))
    if threads == 1 or len(first) < 2:
        yield from map(function, chain(first, jobs))
        return
    pool = ThreadPoolExecutor(threads, initializer=use_threads, initargs=(1,))
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            pending.append(pool.submit(function, job))
            if len(pending) >= threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def beside[Result](job: Callable[[], Result]) -> Callable[[], Result]:
    """Start a job on one more thread, if the caller may have any. Return the call for its result."""
    if _allowance() == 1:
        return job
    pool = ThreadPoolExecutor(1, initializer=use_threads, initargs=(1,))
    future = pool.submit(job)
    pool.shutdown(wait=False)
    return future.result


def _allowance() -> int:
    return getattr(_thread, "allowance", min(CORES, MOST_THREADS))


_lock, _limit, _users = Lock(), ExitStack(), 0
_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Make numpy's matrix products round alike on every engine, and leave the cores to our threads.

    The limit holds for the whole process, so the last thread to leave lifts it.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
