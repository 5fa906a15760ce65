"""The limits that a worker asks the operating system to hold it to."""

import ctypes
import math
import os
import resource
import signal
import sys
import time

from sequent_runtime.sandbox.seccomp import prctl

_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int) -> None:
    if sys.platform == "linux":
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        import threading

        threading.Thread(target=_watch_parent, args=(parent,), daemon=True).start()
    if os.getppid() != parent:
        os._exit(0)


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


class CpuLimit:
    """Ends the process once a call has used its CPU time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._ceiling = resource.getrlimit(resource.RLIMIT_CPU)[1]
        # A parent's ignored or blocked signals are inherited, and would switch the limit off.
        for number in (signal.SIGPROF, signal.SIGXCPU):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def arm(self) -> None:
        # RLIMIT_CPU counts whole seconds of the process's life, so a CPU timer makes the exact cut.
        deadline = math.ceil(time.process_time() + self._seconds)
        if self._ceiling != resource.RLIM_INFINITY:
            deadline = min(deadline, self._ceiling)
        resource.setrlimit(resource.RLIMIT_CPU, (deadline, self._ceiling))
        signal.setitimer(signal.ITIMER_PROF, self._seconds)

    def disarm(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_CPU, (self._ceiling, self._ceiling))


class Memory:
    """This process's memory. Only Linux enforces a limit on it; elsewhere these methods do nothing."""

    def __init__(self) -> None:
        # Opened now, because a confined process can open nothing.
        self._statm = os.open("/proc/self/statm", os.O_RDONLY) if sys.platform == "linux" else None
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)

    def allow(self, megabytes: int) -> None:
        """Let the address space grow by this much and no more."""
        if self._statm is not None:
            limit = self._sizes()[0] + megabytes * 2**20
            ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
            if ceiling == resource.RLIM_INFINITY or limit < ceiling:
                resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    def trim(self) -> None:
        if self._trim:
            self._trim(0)

    def private_mb(self) -> float:
        _, resident, shared = self._sizes()
        return (resident - shared) / 2**20

    def _sizes(self) -> list[int]:
        if self._statm is None:
            return [0, 0, 0]
        return [int(pages) * resource.getpagesize() for pages in os.pread(self._statm, 128, 0).split()[:3]]
