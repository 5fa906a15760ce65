"""A long rollout under seeded faults, with a scripted model that is always right."""

import asyncio
import os
import random
import signal
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
from aiohttp import web

from sequent_bench.processes import start
from sequent_bench.results import Table
from sequent_bench.scripted_server import Prompt, ScriptedServer, call_text, serving
from sequent_bench.tokenizer import write_tokenizer
from sequent_prover.trajectory import TRAJECTORIES, Outcome
from sequent_runtime.errors import UserError
from sequent_runtime.journal import read_journal

_FAULT_RATE, _K = 0.03, 10
_KEY = "a-key-that-no-file-may-hold"
_EVENTS = {
    "killed worker": (0.1, 0.2, 0.3, 0.5, 0.6, 0.7, 0.9),
    "server restart": (0.15, 0.55),
    "kill -9": (0.05, 0.25),
}
"""At these shares of the run. Its last three quarters are one process, to show that nothing grows."""


def _doubler(prompt: Prompt) -> str:
    if prompt.results:
        return call_text("finish", answer=prompt.results[0].split()[-1].rstrip(")"))
    number = prompt.question.split()[-1].rstrip("?")
    return call_text(
        "z3_solve",
        smt_code=f"(declare-const twice Int) (assert (= twice (* 2 {number}))) "
        "(check-sat) (get-value (twice))",
    )


class _Flaky(ScriptedServer):
    def __init__(self, tokenizer: Path, seed: int) -> None:
        super().__init__(_doubler, tokenizer)
        self.faults: Counter[str] = Counter()
        self._rng = random.Random(seed)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.path != "/generate" or self._rng.random() > _FAULT_RATE:
            return await super().handle(request)
        fault = self._rng.choice(["429", "500", "503", "reset", "stall", "broken JSON", "abort"])
        self.faults[fault] += 1
        if fault == "stall":
            await asyncio.sleep(2 * self._rng.random())
            return await super().handle(request)
        if fault == "reset" and request.transport:
            request.transport.abort()
        if fault == "abort":
            return web.json_response({"output_ids": [5], "meta_info": {"finish_reason": {"type": "abort"}}})
        return web.Response(
            status=int(fault) if fault.isdecimal() else 200,
            text=f'{{"sent": "{request.headers.get("Authorization")}',
        )


async def measure(episodes: int, seed: int) -> AsyncIterator[Table]:
    problems = max(1, episodes // _K)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "p.csv").write_text(
            "question,answer\n" + "".join(f"What is twice {n}?,{2 * n}\n" for n in range(3, problems + 3))
        )
        server = _Flaky(write_tokenizer(folder / "tokenizer"), seed)
        began = time.perf_counter()
        seen, usage = _torment(server, folder, problems * _K)
        seconds = time.perf_counter() - began
        outcomes = Counter(
            (each.problem_id, each.sample, each.tier)
            for each in read_journal(folder / "run" / TRAJECTORIES, Outcome)
        )
        time.sleep(0.5)
        wrongs = {
            "episodes lost": problems * _K - len({key[:2] for key in outcomes}),
            "episodes doubled": outcomes.total() - len({key[:2] for key in outcomes}),
            "episodes not gold": sum(tier != "gold" for _, _, tier in outcomes),
            "orphans": sum(map(_is_alive, seen)),
            "files with the key": sum(
                _KEY.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file()
            ),
        }
    yield Table(
        f"Faults in {problems * _K:,} episodes, over {seconds:.0f} s",
        {name: {"count": count} for name, count in {**server.faults, **wrongs}.items()},
    )
    yield Table("The runtime, as the run goes on", usage)
    if failed := [f"{count} {name}" for name, count in wrongs.items() if count]:
        raise UserError(", ".join(failed))


def _torment(
    server: _Flaky, folder: Path, episodes: int
) -> tuple[set[psutil.Process], dict[str, dict[str, float]]]:
    """Gives every worker that was seen, and the runtime's memory and descriptors at each tenth."""
    events = sorted((share, name) for name, shares in _EVENTS.items() for share in shares)
    seen: set[psutil.Process] = set()
    usage: dict[str, dict[str, Any]] = {}
    with ExitStack() as stack, ExitStack() as listening, (folder / "errors.log").open("wb") as errors:
        os.environ["SEQUENT_BENCH_KEY"] = _KEY
        url = listening.enter_context(serving(server))
        command = ["rollout", folder / "p.csv", "--server", url, "-k", _K, "--out", folder / "run"]
        command += ["--concurrency", 256, "--api-key-env", "SEQUENT_BENCH_KEY", "--system-prompt", os.devnull]
        process = start(*command, errors=errors)
        stack.callback(lambda: process.kill())
        while process.poll() is None:
            time.sleep(0.05)
            done = server.turns / (2 * episodes)
            with suppress(psutil.Error):
                runtime = psutil.Process(process.pid)
                seen.update(workers := runtime.children())
                if 0.3 <= done < 1 and workers:
                    usage[f"{int(done * 10) * 10}% done"] = {
                        "MB": runtime.memory_info().rss / 2**20,
                        "descriptors": runtime.num_fds(),
                    }
                if not events or done < events[0][0] or not workers:
                    continue
                server.faults[event := events.pop(0)[1]] += 1
                if event == "killed worker":
                    workers[0].send_signal(signal.SIGKILL)
                elif event == "server restart":
                    listening.close()
                    time.sleep(1)
                    listening.enter_context(serving(server, int(url.rpartition(":")[2])))
                else:
                    process.kill()
                    process.wait()
                    process = start(*command, errors=errors)
    if process.returncode:
        raise UserError(f"the rollout failed: {(folder / 'errors.log').read_text()[-500:]}")
    return seen, usage


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
