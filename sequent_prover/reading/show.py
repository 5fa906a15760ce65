"""Finds episodes, and prints them for a person."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from sequent_prover.trajectory import Outcome, Trajectory
from sequent_runtime.journal import read_record, scan_journal
from sequent_runtime.messages import Message
from sequent_runtime.terminal import printable


class Filter(NamedTuple):
    """An empty one lets all pass."""

    tier: Sequence[str] = ()
    benchmark: Sequence[str] = ()
    stop: Sequence[str] = ()
    problem_id: Sequence[str] = ()
    sample: Sequence[int] = ()

    def find(self, files: Sequence[Path]) -> Iterator[Trajectory]:
        tests = [(name, wanted) for name, wanted in self._asdict().items() if wanted]
        for file in files:
            for offset, outcome in scan_journal(file, Outcome):
                if all(getattr(outcome, name) in wanted for name, wanted in tests):
                    yield read_record(file, offset, Trajectory)


def name_of(episode: Outcome) -> str:
    return f"{episode.benchmark} {episode.problem_id} #{episode.sample}"


def parts(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """A conversation as labelled texts. The label `script` marks SMT-LIB."""
    for message in messages:
        if message.reasoning_content:
            yield "reasoning", message.reasoning_content
        if message.content and message.role != "system":
            yield {"tool": "result"}.get(message.role, message.role), message.content
        for call in message.tool_calls:
            arguments = call.function.arguments
            if isinstance(arguments, str):
                yield "unreadable call", arguments
            elif isinstance(script := arguments.get("smt_code"), str):
                yield "script", script
            else:
                yield "call", f"{call.function.name} {msgspec.json.encode(arguments).decode()}"


def print_script(console: Console, script: str) -> None:
    # SMT-LIB is close enough to Scheme for its lexer.
    console.print(
        Syntax(printable(script), "scheme", theme="ansi_dark", word_wrap=True)
        if console.is_terminal
        else Text(printable(script))
    )


def print_episode(console: Console, episode: Trajectory) -> None:
    console.print(Text(printable(f"== {name_of(episode)}: {episode.tier}, {episode.stop}"), "bold reverse"))
    grade = f"answer: {episode.answer}\ngold: {episode.problem.answer}\n" + "\n".join(episode.reasons)
    for label, text in (*parts(episode.messages), ("grade", grade)):
        console.print(Text(f"-- {label}", "bold cyan"))
        if label == "script":
            print_script(console, text)
        else:
            console.print(Text(printable(text), "dim" if label == "reasoning" else ""))
    console.print()
