"""How many workers this process may really run."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from sequent_runtime.sandbox.pool import PATIENT_PER_QUICK

_MOST_WORKERS = 32  # One event loop cannot feed more.
_IDLE_WORKER_MB = 60


def default_workers(memory_mb: int, root: Path = Path("/")) -> int:
    """Three quarters of the cores, if all their processes at the limit fit in half of the memory."""
    cores = usable_cores(root)
    worst_case_mb = (1 + PATIENT_PER_QUICK) * (memory_mb + _IDLE_WORKER_MB)
    return max(1, min(cores - cores // 4, usable_memory_mb(root) // 2 // worst_case_mb, _MOST_WORKERS))


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups(root):
        numbers = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(numbers) == 2:  # An unlimited group has a period and no quota.
            cores = min(cores, math.ceil(numbers[0] / numbers[1]))
    return cores


def usable_memory_mb(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().total]
    for group in _control_groups(root):
        limits += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
    return min(limits) // 2**20


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of this process's cgroups, v1 or v2, and of those above them."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    words = []
    for file in files:
        with suppress(OSError):
            words += file.read_text().split()
    return [int(word) for word in words if word.isdigit()]
