import os
from types import SimpleNamespace

import psutil
import pytest

from sequent_runtime.sandbox.capacity import default_workers

V2, V1 = "0::/jobs/mine", "4:cpu,cpuacct:/mine\n3:memory:/mine"


@pytest.mark.parametrize(
    ("cores", "groups", "files", "workers"),
    [
        (1, "", {}, 1),
        (2, "", {}, 2),
        (16, "", {}, 12),
        (224, "", {}, 32),
        (16, V2, {"jobs/mine/cpu.max": "max 100000", "jobs/mine/memory.max": "max"}, 12),
        (16, V2, {"jobs/cpu.max": "400000 100000"}, 3),
        (16, V2, {"jobs/mine/memory.max": str(6 * 2**30)}, 2),
        (
            16,
            V1,
            {"cpu,cpuacct/mine/cpu.cfs_quota_us": "150000", "cpu,cpuacct/mine/cpu.cfs_period_us": "100000"},
            2,
        ),
        (
            16,
            V1,
            {"cpu,cpuacct/mine/cpu.cfs_quota_us": "-1", "cpu,cpuacct/mine/cpu.cfs_period_us": "100000"},
            12,
        ),
        (16, V1, {"memory/mine/memory.limit_in_bytes": str(2**30)}, 1),
    ],
)
def test_workers_follow_affinity_and_control_groups(tmp_path, monkeypatch, cores, groups, files, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**40))
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in named.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert default_workers(256, tmp_path) == workers
