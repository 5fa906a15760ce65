"""`sequent-bench tune`: plays the same problems on a real server at each concurrency, and recommends one."""

import secrets
import tempfile
from collections.abc import AsyncIterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import msgspec

from sequent_bench.results import Table
from sequent_prover.problems.problem import Problem
from sequent_prover.rollout import rollout
from sequent_prover.settings import RolloutSettings
from sequent_prover.trajectory import TRAJECTORIES, Tier, Trajectory
from sequent_runtime.episode import Stop
from sequent_runtime.journal import read_journal
from sequent_runtime.models.base import ModelSettings

_AUTOMATIC = "automatic"
_AS_GOOD = 0.95
_WORTH_SAYING = 5


async def tune(
    problems: Sequence[Problem], model: ModelSettings, settings: RolloutSettings, levels: Sequence[int]
) -> AsyncIterator[Table]:
    rows = {}
    for level in (*sorted(set(levels)), None):
        episodes = 3 * (level or max(levels))
        # A new mark at the start of each question, so that no trial finds the last one's in the cache.
        chosen = [
            msgspec.structs.replace(
                problem, id=str(number), question=f"[{secrets.token_hex(3)}] {problem.question}"
            )
            for number, problem in enumerate(islice(cycle(problems), -(-episodes // settings.k)))
        ]
        with tempfile.TemporaryDirectory() as folder:
            await rollout(chosen, model, settings, Path(folder), concurrency=level)
            rows[str(level or _AUTOMATIC)] = _figures(Path(folder) / TRAJECTORIES)
    yield Table("By --concurrency", rows, "\n".join(recommend(rows)))


def _figures(path: Path) -> dict[str, float]:
    turns, starts, gold, full = [], [], 0, 0
    for episode in read_journal(path, Trajectory):
        turns += [(episode.started_at + turn.start, turn) for turn in episode.turns]
        starts.append(episode.started_at)
        gold += episode.tier is Tier.GOLD
        full += episode.stop is Stop.CONTEXT_FULL
    # The tail is left out, since a long run has little of it. A turn counts for its part before then.
    end = max(max(starts), min((start + turn.seconds for start, turn in turns), default=0))
    tokens = sum(
        turn.usage.completion_tokens * min(1, max(0, end - start) / max(turn.seconds, 1e-4))
        for start, turn in turns
    )
    prompts = sum(turn.usage.prompt_tokens for _, turn in turns)
    return {
        "tokens/s": tokens / max(end - min(starts), 1e-4),
        "cache hits, %": 100 * sum(turn.usage.cached_tokens for _, turn in turns) / max(prompts, 1),
        "gold, %": 100 * gold / len(starts),
        "turns cut off, %": 100 * sum(turn.cut_off for _, turn in turns) / max(len(turns), 1),
        "context full, %": 100 * full / len(starts),
    }


def recommend(rows: dict[str, dict[str, float]]) -> list[str]:
    best = max(row["tokens/s"] for row in rows.values())
    good = [name for name, row in rows.items() if row["tokens/s"] >= _AS_GOOD * best]
    advice = ["Leave --concurrency out." if _AUTOMATIC in good else f"Use --concurrency {good[0]}."]
    if good[0] == list(rows)[-2]:
        advice.append("The highest level was the best of the fixed ones, so try higher --levels.")
    if rows[_AUTOMATIC]["turns cut off, %"] > _WORTH_SAYING:
        advice.append("Raise --max-tokens: turns that are cut off are wasted.")
    if rows[_AUTOMATIC]["context full, %"] > _WORTH_SAYING:
        advice.append("Raise the server's --context-length: episodes are running out of room.")
    return advice
