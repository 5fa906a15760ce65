"""Each client runs as a process of its own, and the system says what it cost, its children included."""

import os
import shlex
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from sequent_bench.results import Table
from sequent_bench.runtime import workload
from sequent_bench.scripted_server import ScriptedServer, serving
from sequent_bench.tokenizer import write_tokenizer
from sequent_prover.trajectory import STATUS, TRAJECTORIES, Trajectory
from sequent_runtime.descriptors import allow_connections
from sequent_runtime.errors import UserError
from sequent_runtime.journal import read_journal
from sequent_runtime.monitoring.status import Status

_Command = Callable[[str, int, int, Path], list[str]]
"""From the server's URL, the episodes, the concurrency and a folder to work in."""

_SEQUENT = [sys.executable, "-m", "sequent_prover"]
_TURNS = workload.CALLS + 1


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def _player(name: str, url: str, episodes: int, concurrency: int, folder: Path) -> list[str]:
    return [sys.executable, "-m", "sequent_bench.runtime.players", name, url, str(episodes), str(concurrency)]


def _peer(template: str, url: str, episodes: int, concurrency: int, folder: Path) -> list[str]:
    values = {"url": url, "port": url.rpartition(":")[2], "episodes": episodes, "concurrency": concurrency}
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", str(value))
    return shlex.split(template)


def _rollout(api: str, url: str, episodes: int, concurrency: int, folder: Path) -> list[str]:
    problems = (workload.problem(number, graded=True) for number in range(episodes))
    (folder / "problems.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(problems))
    flags = ["--server", url, "--api", api, "-k", "1", "--concurrency", str(concurrency), "--out", "run"]
    return ["sh", "-c", 'ulimit -Sn 1024; exec "$@"', "sh", *_SEQUENT, "rollout", "problems.jsonl", *flags]


def _cost(command: list[str], folder: Path) -> _Cost:
    started, peak_bytes = time.perf_counter(), 0
    with (
        (folder / "log").open("wb") as log,
        psutil.Popen(command, cwd=folder, stdout=log, stderr=log) as child,
    ):
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in family))
            time.sleep(0.05)
    _, status, usage = ended
    if status:
        raise UserError(
            f"{shlex.join(command)} failed:\n{(folder / 'log').read_text(errors='replace')[-2000:]}"
        )
    return _Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_bytes / 2**20)


@contextmanager
def _played(
    command: _Command, server: ScriptedServer, episodes: int, concurrency: int
) -> Iterator[tuple[_Cost, Path]]:
    if allow_connections(concurrency) < concurrency:
        raise UserError(f"this needs {concurrency} connections: raise `ulimit -Hn`")
    with tempfile.TemporaryDirectory() as name, serving(server) as url:
        arguments = command(url, episodes, concurrency, Path(name))
        cost = _cost(arguments, Path(name))
        if server.turns != episodes * _TURNS:
            raise UserError(f"{shlex.join(arguments)} played {server.turns} turns, not {episodes * _TURNS}")
        yield cost, Path(name)


@contextmanager
def _tokenizer() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield write_tokenizer(Path(name), workload.REASONING)


async def measure_runtime(peers: Mapping[str, str], scale: float) -> AsyncIterator[Table]:
    episodes, concurrency = round(1000 * scale), round(256 * scale)
    commands: dict[str, _Command] = {
        "bare HTTP loop, idle tool": partial(_player, "bare"),
        "ours, idle tool": partial(_player, "ours"),
        **{f"{name}, idle tool": partial(_peer, template) for name, template in peers.items()},
        "ours with Z3, grading and journal": partial(_rollout, "openai"),
        "the same on token ids": partial(_rollout, "sglang"),
    }
    cpu = Table(
        "CPU a turn", note=f"{episodes:,} episodes, {concurrency} at once, less a run of one episode."
    )
    load = Table(
        "Episodes in flight",
        note="The server answers them all at once. The soft limit is 1,024 files.",
    )
    with _tokenizer() as tokenizer:
        for name, command in commands.items():
            costs = []
            for size, at_once in ((1, 1), (episodes, concurrency)):
                with _played(
                    command, ScriptedServer(workload.write, tokenizer, latency=0.05), size, at_once
                ) as (cost, _):
                    costs.append(cost)
            each = (costs[1].cpu_seconds - costs[0].cpu_seconds) / (_TURNS * (episodes - 1))
            cpu.rows[name] = {
                "ms": 1000 * each,
                "start-up s": costs[0].cpu_seconds,
                "peak MB": costs[1].peak_mb,
            }
        yield cpu
        for api, size in (("sglang", round(4096 * scale)), ("openai", round(16384 * scale))):
            server = workload.Lockstep(tokenizer, size)
            with _played(partial(_rollout, api), server, size, size) as (cost, folder):
                status = msgspec.json.decode((folder / "run" / STATUS).read_bytes(), type=Status)
                sampled = next(read_journal(folder / "run" / TRAJECTORIES, Trajectory)).sampled
            load.rows[f"--api {api}"] = {
                "in flight": server.peak_in_flight,
                "gold": status.outcomes["gold"],
                "retries": status.retries,
                "worst loop lag, ms": 1000 * status.longest_loop_lag,
                "peak MB": cost.peak_mb,
                **({"tokens each": len(sampled.ids)} if sampled else {}),
            }
        yield load


async def measure_pipeline(latency: float, scale: float) -> AsyncIterator[Table]:
    concurrency = round(256 * scale)
    episodes = 6 * concurrency
    commands: dict[str, _Command] = {
        "ours: rollout, grading and curation": partial(_rollout, "openai"),
        "a process a script": partial(_player, "processes"),
        "the same, in turn-by-turn batches": partial(_player, "batches"),
    }
    table = Table(
        "From problems to training data",
        note=f"{episodes:,} episodes, {concurrency} at once, with start-up. "
        f"The median turn takes {latency:g} s. The baselines neither grade nor curate.",
    )
    with _tokenizer() as tokenizer:
        for name, command in commands.items():
            with _played(command, workload.Uneven(tokenizer, latency), episodes, concurrency) as (
                cost,
                folder,
            ):
                costs = [cost]
                if (folder / "run").exists():
                    costs.append(_cost([*_SEQUENT, "curate", "run", "--out", "data"], folder))
            seconds, cpu_seconds = (
                sum(each.seconds for each in costs),
                sum(each.cpu_seconds for each in costs),
            )
            table.rows[name] = {
                "episodes/s": episodes / seconds,
                "CPU ms an episode": 1000 * cpu_seconds / episodes,
            }
    yield table
