"""Running trials through joblib, on this machine's cores or on a Dask cluster."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib

from hwnn import tools
from hwnn.errors import InputError, whole_number
from hwnn.fit.study import Study
from hwnn.fit.trials import Candidate, Trial, attempt

Workers = Callable[[Study, Iterable[Trial]], Iterable[Candidate]]
"""Gives each trial's candidate as soon as it is ready, and so in no fixed order."""

_MOST_TRIALS_AT_ONCE = 10
_CONNECT_SECONDS = 10


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    if jobs is not None:
        jobs = whole_number("--jobs", jobs, 1, 4096)
        if scheduler is not None:
            raise InputError("--scheduler uses the cluster's own workers; drop --jobs")
    with ExitStack() as stack:
        config: dict[str, Any]
        if scheduler is None:
            count = min(jobs or joblib.cpu_count(), _MOST_TRIALS_AT_ONCE)
            config = {"backend": "loky", "n_jobs": count, "initializer": _ignore_interrupts}
        else:
            client = stack.enter_context(_client(scheduler))
            config = {"backend": "dask", "n_jobs": -1, "client": client}

        def run(study: Study, trials: Iterable[Trial]) -> Iterable[Candidate]:
            with joblib.parallel_config(**config):
                parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1)
            return parallel(joblib.delayed(attempt)(study, trial) for trial in trials)

        yield run


def _ignore_interrupts() -> None:
    """A terminal sends Ctrl-C to every process, and only the search should act on it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _client(scheduler: str) -> Any:
    distributed = tools.module("dask")
    cure = "start `dask scheduler` and `dask worker`, and give the address that they print"
    if not isinstance(scheduler, str) or not scheduler:
        raise InputError(f"--scheduler must be an address, not {scheduler!r:.40}; {cure}")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach --scheduler {scheduler!r:.80}: {error}; {cure}") from None
    try:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(f"the cluster at {scheduler} has no workers; {cure}") from None
    return client
