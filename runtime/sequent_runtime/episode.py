"""The turn loop: the model writes, its calls run, and their results go back, until it finishes."""

import hashlib
import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Meta

from sequent_runtime.messages import Message
from sequent_runtime.models.base import ContextFull, Model, Reply, Tokens, Usage
from sequent_runtime.progress import Progress
from sequent_runtime.solver.pool import SolverPool
from sequent_runtime.solver.result import SolveResult
from sequent_runtime.tools import TOOLS, Finish, Mistake, Solve, read_action

MAX_CALLS_A_TURN = 16

_REMINDER = "You called no tool. Call z3_solve to check your reasoning, or finish to give your answer."
_CUT_OFF = "Error: your turn reached the length limit, so no call in it was run. Be briefer."
_TOO_MANY = f"Error: only {MAX_CALLS_A_TURN} calls run in one turn, and this one did not."


class Stop(StrEnum):
    FINISHED = "finished"
    NO_TOOL_CALL = "no_tool_call"
    MAX_TURNS = "max_turns"
    CONTEXT_FULL = "context_full"


class EpisodeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_turns: Annotated[int, Meta(ge=1)] = 10
    reminders: Annotated[int, Meta(ge=0)] = 2
    """How many turns in a row with no tool call get a reminder."""
    output_chars: Annotated[int, Meta(ge=100)] = 1500


class Turn(msgspec.Struct, frozen=True):
    usage: Usage
    seconds: float
    cut_off: bool


class SolverCall(msgspec.Struct, frozen=True):
    turn: int
    script: str
    result: SolveResult
    seconds: float


@dataclass
class Episode:
    messages: list[Message]
    turns: list[Turn]
    solver_calls: list[SolverCall]
    stop: Stop = Stop.MAX_TURNS
    answer: str | None = None
    """What the model passed to `finish`."""
    tokens: Tokens | None = None

    @property
    def last_words(self) -> str:
        """The text of the last turn, unless it was cut off or tried to call a tool."""
        own = [message for message in self.messages if message.role == "assistant"]
        return "" if not own or own[-1].tool_calls or self.turns[-1].cut_off else own[-1].content


@dataclass
class Agent:
    model: Model
    solver: SolverPool
    settings: EpisodeSettings
    progress: Progress

    async def play(self, opening: list[Message], seed: str) -> Episode:
        episode = Episode(list(opening), [], [])
        conversation = self.model.converse(TOOLS)
        silent_turns = 0
        for turn in range(self.settings.max_turns):
            started = time.perf_counter()
            try:
                with self.progress.state("generating"):
                    reply = await conversation.reply(episode.messages, _turn_seed(seed, turn))
            except ContextFull:
                episode.stop = Stop.CONTEXT_FULL
                break
            episode.messages.append(reply.message)
            episode.turns.append(Turn(reply.usage, _seconds_since(started), reply.cut_off))
            self.progress.tokens += reply.usage.completion_tokens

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
        episode.tokens = conversation.tokens()
        return episode

    async def _act(self, episode: Episode, reply: Reply) -> str | None:
        """Run a turn's calls in order, up to a `finish`, whose answer it returns."""
        for index, call in enumerate(reply.message.tool_calls):
            if reply.cut_off or index >= MAX_CALLS_A_TURN:
                result = _CUT_OFF if reply.cut_off else _TOO_MANY
            else:
                match read_action(call.function):
                    case Finish(answer):
                        return answer
                    case Solve(script):
                        result = await self._solve(episode, script)
                    case Mistake(feedback):
                        result = feedback
            episode.messages.append(Message("tool", result, tool_call_id=call.id))
        return None

    async def _solve(self, episode: Episode, script: str) -> str:
        started = time.perf_counter()
        with self.progress.state("solving"):
            result = await self.solver.solve(script)
        self.progress.solver_calls += 1
        episode.solver_calls.append(
            SolverCall(len(episode.turns) - 1, script, result, _seconds_since(started))
        )
        return (
            result.brief(self.settings.output_chars) or "The script printed nothing. It needs a (check-sat)."
        )


def _turn_seed(seed: str, turn: int) -> int:
    # 31 bits, which every server takes.
    return int.from_bytes(hashlib.blake2b(f"{seed}/{turn}".encode(), digest_size=4).digest()) >> 1


def _seconds_since(started: float) -> float:
    return round(time.perf_counter() - started, 4)
