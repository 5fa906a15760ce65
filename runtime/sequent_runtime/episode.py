"""The turn loop: the model writes, its calls run, and their results go back, until it finishes."""

import hashlib
import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Meta

from sequent_runtime.messages import Message
from sequent_runtime.models.base import ContextFull, Conversation, Model, Reply, ServerTime, Usage
from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.scheduling.lanes import LaneDown, Seat
from sequent_runtime.solver.pool import SolverPool
from sequent_runtime.solver.result import SolveResult
from sequent_runtime.tasks import Pace
from sequent_runtime.tools import Finish, Mistake, Solve, Toolbox, Use

MAX_CALLS_A_TURN = 16

_REMINDER = "You called no tool. Call z3_solve to check your reasoning, or finish to give your answer."
_CUT_OFF = "Error: your turn reached the length limit, so no call in it was run. Be briefer."
_SILENT = "The script printed nothing. It needs a (check-sat)."
_TOO_MANY = f"Error: only {MAX_CALLS_A_TURN} calls run in one turn, and this one did not."


class Stop(StrEnum):
    FINISHED = "finished"
    NO_TOOL_CALL = "no_tool_call"
    MAX_TURNS = "max_turns"
    CONTEXT_FULL = "context_full"
    CUT_OFF = "cut_off"


class EpisodeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_turns: Annotated[int, Meta(ge=1)] = 10
    reminders: Annotated[int, Meta(ge=0)] = 2
    """How many turns in a row with no tool call get a reminder."""
    output_chars: Annotated[int, Meta(ge=100)] = 1500


class Turn(msgspec.Struct, frozen=True):
    usage: Usage
    seconds: float
    cut_off: bool
    start: float = 0.0
    """Seconds into the episode."""
    server_time: ServerTime | None = None
    weight_version: str | None = None


class SolverCall(msgspec.Struct, frozen=True):
    turn: int
    script: str
    result: SolveResult
    seconds: float
    start: float = 0.0


@dataclass
class Episode:
    conversation: Conversation
    messages: list[Message]
    turns: list[Turn]
    solver_calls: list[SolverCall]
    stop: Stop = Stop.MAX_TURNS
    answer: str | None = None
    """What the model passed to `finish`."""
    lane: str = ""
    started_at: float = field(default_factory=time.time)
    _clock_at_start: float = field(default_factory=time.perf_counter)

    def age(self) -> float:
        return round(time.perf_counter() - self._clock_at_start, 4)


@dataclass
class Agent:
    model: Model
    solver: SolverPool
    settings: EpisodeSettings
    progress: Progress
    toolbox: Toolbox = field(default_factory=Toolbox)
    pace: Pace = field(default_factory=Pace)

    async def play(self, opening: list[Message], seed: str, seat: Seat) -> Episode:
        episode = Episode(self.model.converse(self.toolbox.specs), list(opening), [], [])
        silent_turns = 0
        for turn in range(self.settings.max_turns):
            try:
                reply = await self._generate(episode, _turn_seed(seed, turn), seat)
            except ContextFull:
                episode.stop = Stop.CONTEXT_FULL
                break
            if not self.toolbox.specs:
                episode.stop = Stop.CUT_OFF if reply.cut_off else Stop.FINISHED
                break
            silent_turns = 0 if reply.message.tool_calls else silent_turns + 1
            if silent_turns > self.settings.reminders:
                episode.stop = Stop.NO_TOOL_CALL
                break
            if silent_turns:
                episode.messages.append(Message("user", _CUT_OFF if reply.cut_off else _REMINDER))
            episode.answer = await self._act(episode, reply)
            if episode.answer is not None:
                episode.stop = Stop.FINISHED
                break
        episode.lane = seat.lane.name
        return episode

    async def _generate(self, episode: Episode, seed: int, seat: Seat) -> Reply:
        while True:
            start, lane = episode.age(), seat.lane
            try:
                with self.progress.state("generating"):
                    reply = await episode.conversation.reply(episode.messages, seed, lane)
                break
            except LaneDown as cause:
                with self.progress.state("paused"):
                    await seat.move(cause)
        seconds, usage = round(episode.age() - start, 4), reply.usage
        seat.moves_in_a_row = 0
        lane.replied(seconds, usage.completion_tokens, usage.prompt_tokens, usage.cached_tokens)
        episode.messages.append(reply.message)
        episode.turns.append(
            Turn(usage, seconds, reply.cut_off, start, reply.server_time, reply.weight_version)
        )
        return reply

    async def _act(self, episode: Episode, reply: Reply) -> str | None:
        """Run a turn's calls in order, up to a `finish`, whose answer it returns."""
        for index, call in enumerate(reply.message.tool_calls):
            if reply.cut_off or index >= MAX_CALLS_A_TURN:
                result = _CUT_OFF if reply.cut_off else _TOO_MANY
            else:
                match self.toolbox.read(call.function):
                    case Finish(answer):
                        return answer
                    case Solve(script):
                        result = await self._solve(episode, script)
                    case Use(tool, arguments):
                        result = await tool.run(**arguments)
                    case Mistake(feedback):
                        result = feedback
            episode.messages.append(Message("tool", result, tool_call_id=call.id))
        return None

    async def _solve(self, episode: Episode, script: str) -> str:
        start = episode.age()
        with self.progress.state("solving"):
            result = await self.solver.solve(script)
            seconds = round(episode.age() - start, 4)
            await self.pace.wait()  # Results come in batches.
        self.progress.solver_calls += 1
        self.progress.solver_seconds.append(seconds)
        episode.solver_calls.append(SolverCall(len(episode.turns) - 1, script, result, seconds, start))
        return result.brief(self.settings.output_chars) or _SILENT


def _turn_seed(seed: str, turn: int) -> int:
    # 31 bits, which every server takes.
    return int.from_bytes(hashlib.blake2b(f"{seed}/{turn}".encode(), digest_size=4).digest()) >> 1
