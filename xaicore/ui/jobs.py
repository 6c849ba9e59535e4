"""Long work in background threads, so that touching a widget neither loses nor repeats it."""

import logging
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

import streamlit as st

from xaicore.cache import digest
from xaicore.errors import XaicoreError, explain_failure
from xaicore.progress import Progress
from xaicore.ui.widgets import plain
from xaicore.ui.workspace import workspace

Result = TypeVar("Result")

KEPT_FINISHED = 24
_jobs: OrderedDict[tuple[str, str], "Job[Any]"] = OrderedDict()
_partial_results: weakref.WeakSet[Any] = weakref.WeakSet()
_lock = threading.Lock()


class Job(Generic[Result]):
    """Work in progress. The work gets the job, and must not call Streamlit or `workspace()`."""

    def __init__(self, key: str, work: Callable[["Job[Result]"], Result]) -> None:
        self.key = key
        self.status = (0.0, "Starting")
        self.result: Result | None = None
        self.error: str | None = None
        self.finished = threading.Event()
        self.watched = False
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def progress(self, done: float, doing: str) -> None:
        self.status = (min(max(done, 0.0), 1.0), doing)

    def publish(self, partial: Result) -> None:
        """Let pages show a partial result while the work goes on."""
        _partial_results.add(partial)
        self.result = partial

    @property
    def done(self) -> bool:
        return self.finished.is_set()

    def _run(self, work: Callable[["Job[Result]"], Result]) -> None:
        try:
            self.result = work(self)
        except (XaicoreError, OSError) as error:
            self.result, self.error = None, explain_failure(error)
        except Exception as error:
            logging.getLogger(__name__).exception("Background work failed")
            cause = (
                f"This stopped unexpectedly ({type(error).__name__}). The server's log has the"
                " details."
            )
            self.result, self.error = None, cause
        finally:
            self.finished.set()


def is_partial(result: object) -> bool:
    """Whether a result was published on the way to the final one."""
    return result in _partial_results


def find_job(key: str) -> Job[Any] | None:
    """The visitor's job with this key, if it was started."""
    with _lock:
        return _jobs.get((str(workspace()), key))


def start_job(key: str, work: Callable[[Job[Result]], Result]) -> Job[Result]:
    """The visitor's job with this key, started if need be. The key must cover all its inputs."""
    owned = (str(workspace()), key)
    with _lock:
        if owned not in _jobs:
            _jobs[owned] = Job(key, work)
        _jobs.move_to_end(owned)
        for old in [name for name, job in _jobs.items() if job.done][:-KEPT_FINISHED]:
            del _jobs[old]
        return _jobs[owned]


def forget_jobs(key: str | None = None) -> None:
    """Drop one of the visitor's finished jobs, or all of them."""
    owner = str(workspace())
    with _lock:
        for owned in [name for name in _jobs if name[0] == owner and key in (None, name[1])]:
            if _jobs[owned].done:
                del _jobs[owned]


def watch(job: Job[Result]) -> Result | None:
    """The job's result so far. Shows progress or the error, and reruns the page on news."""
    if not job.watched:  # a cached result is quicker to wait for than to poll
        job.watched = True
        job.finished.wait(0.6)
    done, shown = job.done, job.result
    if done and job.error:
        st.error(plain(job.error), icon=":material/error:")
        st.button("Try again", key=f"retry-{job.key}", on_click=forget_jobs, args=(job.key,))
    elif not done:

        @st.fragment(run_every=0.4)
        def progress() -> None:
            if job.done or job.result is not shown:
                st.rerun()
            st.progress(job.status[0], plain(job.status[1]))

        progress()
    return shown


def offer_download(
    label: str, fetch: Callable[[Progress], object], *, primary: bool = False
) -> None:
    """A button that starts a download and shows its progress; the page reruns when it is in."""
    key = f"download-{digest(label)[:12]}"
    kind: Literal["primary", "secondary"] = "primary" if primary else "secondary"
    if find_job(key) or st.button(label, icon=":material/download:", key=key, type=kind):
        job = start_job(key, lambda job: fetch(job.progress))
        watch(job)
        if job.done and not job.error:
            forget_jobs(key)
            st.rerun()
