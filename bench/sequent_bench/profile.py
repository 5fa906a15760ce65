"""`sequent-bench profile`: where a stored run's time went, as a table and as a Perfetto trace."""

import heapq
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from sequent_bench.results import Table
from sequent_prover.trajectory import Outcome
from sequent_runtime.episode import Turn
from sequent_runtime.errors import UserError
from sequent_runtime.files import replacing
from sequent_runtime.journal import read_journal

_PHASES = ("queue", "prefill", "decode", "server, unsplit", "solver", "grading", "runtime")


class _Call(msgspec.Struct):
    start: float
    seconds: float


class _Timed(Outcome, kw_only=True):
    started_at: float
    seconds: float
    lane: str
    turns: list[Turn]
    solver_calls: list[_Call]


class _Span(NamedTuple):
    start: float
    seconds: float
    phase: str


async def profile(files: Sequence[Path], trace: Path | None) -> AsyncIterator[Table]:
    episodes = [episode for file in files for episode in read_journal(file, _Timed)]
    if not episodes:
        raise UserError(f"{files[0]} has no episodes")
    seconds: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * len(episodes))
    for index, episode in enumerate(episodes):
        for span in _spans(episode):
            seconds[span.phase][index] += span.seconds
    total = sum(map(sum, seconds.values()))
    yield Table(
        f"Where the time of {len(episodes):,} episodes went",
        {
            phase: {
                "%": 100 * sum(seconds[phase]) / total,
                "mean s": float(np.mean(seconds[phase])),
                "p99 s": float(np.percentile(seconds[phase], 99)),
            }
            for phase in _PHASES
            if phase in seconds
        },
        "Runtime is all time outside the server and the solver: the network, retries and the event loop.",
    )
    if trace:
        with replacing(trace) as file:
            file.write(b"[")
            for index, event in enumerate(_events(episodes)):
                file.write(b",\n" * bool(index) + msgspec.json.encode(event))
            file.write(b"]\n")


def _spans(episode: _Timed) -> Iterator[_Span]:
    """They cover the episode, with no gap or overlap."""
    known = [span for turn in episode.turns for span in _server_spans(turn)]
    known += [_Span(call.start, call.seconds, "solver") for call in episode.solver_calls]
    now = 0.0
    for span in sorted(known):
        if span.start > now:
            yield _Span(now, span.start - now, "runtime")
        now = max(now, span.start)
        yield span._replace(start=now)
        now += span.seconds
    played = max([now, *(turn.start + turn.seconds for turn in episode.turns)])
    yield _Span(now, played - now, "runtime")
    yield _Span(played, max(0, episode.seconds - played), "grading")


def _server_spans(turn: Turn) -> Iterator[_Span]:
    said = turn.server_time
    total = min(said.total, turn.seconds) if said else turn.seconds
    if not said or said.queue is None or said.first_token is None:
        yield _Span(turn.start, total, "server, unsplit")
        return
    first_token = min(said.first_token, total)
    queue = min(max(said.queue, 0), first_token)
    yield _Span(turn.start, queue, "queue")
    yield _Span(turn.start + queue, first_token - queue, "prefill")
    yield _Span(turn.start + first_token, total - first_token, "decode")


def _events(episodes: list[_Timed]) -> Iterator[dict[str, object]]:
    """Chrome's trace format: a process for each rank, and a track for each episode that it held at once."""
    lanes = {name: number for number, name in enumerate(sorted({episode.lane for episode in episodes}), 1)}
    for name, number in lanes.items():
        yield {"ph": "M", "name": "process_name", "pid": number, "args": {"name": name}}
    tracks: dict[str, list[tuple[float, int]]] = {name: [] for name in lanes}
    origin = min(episode.started_at for episode in episodes)
    for episode in sorted(episodes, key=lambda episode: episode.started_at):
        free, spans, offset = tracks[episode.lane], list(_spans(episode)), episode.started_at - origin
        track = heapq.heappop(free)[1] if free and free[0][0] < offset else len(free) + 1
        length = spans[-1].start + spans[-1].seconds
        heapq.heappush(free, (offset + length, track))
        for span in [_Span(0, length, f"{episode.problem_id} #{episode.sample}: {episode.tier}"), *spans]:
            start, end = (round(1e6 * (offset + at)) for at in (span.start, span.start + span.seconds))
            if end > start:
                where = {"pid": lanes[episode.lane], "tid": track}
                yield {"ph": "X", "name": span.phase, "ts": start, "dur": end - start, **where}
