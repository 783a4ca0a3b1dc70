"""Jobs in worker processes, for work that holds the GIL.

The standard library's pools lose every job, or hang, when one worker dies.
"""

import multiprocessing
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from fed_ecg.parallel import CORES, use_threads

MOST_WORKERS = 60  # Windows cannot wait for many more
_SPAWN = multiprocessing.get_context("spawn")  # every system has it, and it is safe beside threads


class Death(NamedTuple):
    """Stands for the result of a job whose process ended."""

    exit_code: int | None  # negative for a signal


def in_processes[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job]
) -> Generator[Result | Death]:
    """Yield `function(job)` for each job in order. With one job or one core, no process is started.

    Each worker is sent `function` once, and has one job at a time. Results wait in memory for their
    turn, so keep them small. Closing the generator kills the workers.
    """
    count = min(CORES, len(jobs), MOST_WORKERS)
    if count <= 1:
        yield from map(function, jobs)
        return
    waiting = deque(enumerate(jobs))
    busy: dict[Any, tuple[_Worker, int]] = {}  # by pipe, with the job's index
    results: dict[int, Result | Death] = {}
    with ExitStack() as ending:

        def start(number: int) -> None:
            # All start before any is sent the function, so that they load side by side.
            for worker in [_Worker(ending) for _ in range(number)]:
                worker.send(function)
                assign(worker)

        def assign(worker: _Worker) -> None:
            index, job = waiting.popleft()
            busy[worker.pipe] = worker, index
            worker.send(job)

        start(count)
        for turn in range(len(jobs)):
            # Look even if this turn's result is in: no worker should idle while a backlog clears.
            while ready := wait(list(busy), 0 if turn in results else None):
                worker, index = busy.pop(ready[0])
                results[index] = worker.receive()
                if not waiting:
                    worker.pipe.close()  # it leaves, and frees its memory
                elif isinstance(results[index], Death):
                    start(1)
                else:
                    assign(worker)
            yield results.pop(turn)


class _Worker:
    def __init__(self, ending: ExitStack) -> None:
        self.pipe, far_end = _SPAWN.Pipe()
        self._process = _SPAWN.Process(target=_serve, args=(far_end,), daemon=True)
        ending.callback(self._end)
        with far_end, _ignoring_ctrl_c():
            self._process.start()

    def send(self, message: object) -> None:
        with suppress(OSError):  # it has died, which `receive` will tell
            self.pipe.send(message)

    def receive(self) -> Any:
        try:
            return self.pipe.recv()
        except EOFError, OSError:
            self._end()
            return Death(self._process.exitcode)

    def _end(self) -> None:
        if self._process.pid:
            self._process.kill()
            self._process.join()
        self.pipe.close()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us all, and the parent ends us
    use_threads(1)
    with suppress(EOFError, ConnectionError):  # the parent has no more jobs, or is gone
        function = pipe.recv()
        while True:
            pipe.send(function(pipe.recv()))


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """A child inherits this on POSIX, so Ctrl-C prints no traceback even while it starts up."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, signal.SIG_IGN)
            restore.callback(signal.signal, signal.SIGINT, before)
        yield
