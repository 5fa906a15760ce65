"""Checks a machine and a server, before hours are spent on them."""

import shutil
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from sequent_prover.problems.generated import syllogisms
from sequent_prover.settings import RolloutSettings
from sequent_runtime.descriptors import allow_connections
from sequent_runtime.episode import Agent, EpisodeSettings
from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.messages import Message
from sequent_runtime.models.base import Model, ModelSettings
from sequent_runtime.models.connect import open_model, open_servers
from sequent_runtime.models.sglang import Tokenized
from sequent_runtime.models.token_model import TokenModel
from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.sandbox.capacity import usable_cores, usable_memory_mb
from sequent_runtime.scheduling.dispatcher import Dispatcher, Work
from sequent_runtime.scheduling.lanes import Seat
from sequent_runtime.solver.pool import SolverPool
from sequent_runtime.tools import TOOLS

_EPISODES, _EPISODE_TOKENS = 4096, 20_000
_RUNTIME_MB, _DISK_GB = 1500, 10
_ENDLESS = "(define-fun-rec up ((n Int)) Int (up (+ n 1))) (assert (> (up 0) 0)) (check-sat)"
_GREEDY = (
    "(declare-const a (_ BitVec 20000)) (declare-const b (_ BitVec 20000))"
    "(assert (bvugt (bvmul a a) (bvmul a b))) (check-sat)"
)


class Finding(msgspec.Struct):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def _judged(check: str, good: bool, fact: str, advice: str, *, fatal: bool = False) -> Finding:
    if good:
        return Finding(check, "ok", fact)
    return Finding(check, "failed" if fatal else "warning", f"{fact}. {advice}")


async def examine(model: ModelSettings, settings: RolloutSettings) -> AsyncIterator[Finding]:
    for finding in _machine():
        yield finding
    for finding in await _sandbox():
        yield finding
    if model.servers or model.model:
        findings: list[Finding] = []
        try:
            await _model(model, settings, findings)
        except (UserError, InfrastructureError) as error:
            findings.append(Finding("model", "failed", str(error)))
        for finding in findings:
            yield finding


def _machine() -> Iterator[Finding]:
    allowed = allow_connections(_EPISODES)
    yield _judged("open files", allowed == _EPISODES, f"{allowed:,} connections fit", "Raise `ulimit -Hn`")
    memory = min(usable_memory_mb(), psutil.virtual_memory().available // 2**20)
    fact = f"{memory:,} MB available, {usable_cores()} cores"
    yield _judged(
        "memory", memory >= _RUNTIME_MB, fact, f"{_EPISODES:,} long episodes need {_RUNTIME_MB:,} MB"
    )
    free = shutil.disk_usage(Path.cwd()).free / 2**30
    yield _judged("disk", free >= _DISK_GB, f"{free:,.0f} GB free here", "A long episode takes 150 kB")


async def _sandbox() -> list[Finding]:
    async with (
        SolverPool(workers=1, timeout=0.1) as brief,
        SolverPool(workers=1, timeout=5, memory=32) as small,
    ):
        layers, verdict = brief.layers, (await small.solve("(assert false) (check-sat)")).status
        endless, greedy = (await brief.solve(_ENDLESS)).status, (await small.solve(_GREEDY)).status
    return [
        _judged("Z3", verdict == "unsat", f"a contradiction is {verdict}", "Reinstall z3-solver", fatal=True),
        _judged(
            "sandbox", "kernel" in layers, f"layers: {', '.join(layers)}", "The kernel layer needs Linux"
        ),
        _judged(
            "time limit", endless == "timeout", f"an endless script gives {endless}", "It should time out"
        ),
        _judged(
            "memory limit", greedy == "memory", f"a huge script gives {greedy}", "Only Linux enforces it"
        ),
    ]


async def _model(settings: ModelSettings, rollout: RolloutSettings, findings: list[Finding]) -> None:
    progress = Progress()
    opening = rollout.opening(next(syllogisms.generate("test", 1)))
    async with open_model(settings, rollout.sampling, progress) as model, SolverPool(workers=1) as solver:
        findings.append(Finding("model", "ok", f"{model.name}, {len(model.lanes)} ranks, {model.interface}"))
        if isinstance(model, TokenModel):
            fact, advice = f"{model.context:,} tokens", f"Episodes can reach {_EPISODE_TOKENS:,}"
            findings.append(_judged("context", model.context >= _EPISODE_TOKENS, fact, advice))
            if settings.servers:
                findings += [_load_figures(model), *await _agreement(model, settings, opening)]
        trial = _Trial(Agent(model, solver, EpisodeSettings(max_turns=2), progress), opening, findings)
        await Dispatcher(trial, model.lanes, 1, outage_seconds=0).run()


def _load_figures(model: Model) -> Finding:
    if not (sizes := [lane.load.max_total_num_tokens for lane in model.lanes if lane.load]):
        return Finding("KV cache", "warning", "the server has no /v1/loads, so admission follows latency")
    fact = f"{min(sizes):,} tokens a rank"
    return _judged(
        "KV cache", min(sizes) >= 8 * _EPISODE_TOKENS, fact, "Few long episodes fit: try more --tp"
    )


async def _agreement(model: TokenModel, settings: ModelSettings, opening: list[Message]) -> list[Finding]:
    body = {"model": model.name, "messages": opening, "tools": TOOLS}
    async with open_servers(settings, Progress()) as servers:
        renderings = [await server.probe("/tokenize", Tokenized, body) for server in servers]
    if not all(renderings):
        return [Finding("template", "warning", "the server cannot tokenize, so nothing was compared")]
    # The server adds default fields to each tool, so only the text around the tools has to agree.
    vocabulary, ours = model.template.vocabulary, model.template.opening(opening, TOOLS)
    outlines = [
        [line for line in vocabulary.decode(ids).splitlines() if not line.startswith("{")]
        for ids in (ours, *(theirs.tokens for theirs in renderings if theirs))
    ]
    same = all(outline == outlines[0] for outline in outlines)
    fact = f"a first turn renders {'as' if same else 'otherwise than'} on the server"
    return [
        Finding("tokenizer", "ok", "the same ids as the server's"),  # Or the model would not have opened.
        _judged("template", same, fact, "Rollouts use ours. Name another with --chat-template"),
    ]


class _Trial(Work[list[Message]]):
    """One short episode, as work for the dispatcher."""

    def __init__(self, agent: Agent, opening: list[Message], findings: list[Finding]) -> None:
        self._agent, self._findings, self._jobs = agent, findings, deque([opening])

    def has_jobs(self) -> bool:
        return bool(self._jobs)

    def take(self) -> list[list[Message]]:
        return [self._jobs.pop()]

    async def play(self, job: list[Message], seat: Seat) -> None:
        started = time.monotonic()
        episode = await self._agent.play(job, "doctor", seat)
        statuses = ", ".join(call.result.status for call in episode.solver_calls)
        fact = f"Z3 said {statuses}" if statuses else f"no script in {len(episode.turns)} turns"
        fact += f" ({time.monotonic() - started:.1f} s)"
        advice = "Check the template, the system prompt and --max-tokens"
        self._findings.append(_judged("tool call", bool(statuses), fact, advice, fatal=True))
