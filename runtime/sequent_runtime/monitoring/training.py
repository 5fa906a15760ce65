"""The live view of a trainer: one line that a terminal redraws, and a file for `sequent watch`."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Self

import msgspec
import psutil
from rich.console import Console
from rich.live import Live
from rich.text import Text

from sequent_runtime.errors import UserError
from sequent_runtime.files import replacing
from sequent_runtime.terminal import note

TRAINING_STATUS = "training-status.json"

_LINE_SECONDS = 20
_SHOWN = ("loss", "rewards/accuracies", "reward", "prompt_efficiency", "step_kl")


class TrainingStatus(msgspec.Struct):
    line: str
    pid: int
    ended: bool
    version: int = 1


def follow_training(path: Path) -> Iterator[TrainingStatus]:
    """Each new status, until the trainer ends."""
    last = None
    while not last or not last.ended:
        try:
            status = msgspec.json.decode(path.read_bytes(), type=TrainingStatus)
        except msgspec.DecodeError as error:
            raise UserError(f"{path}: {error}") from None
        if not last or status.line != last.line:
            yield status
        elif not status.ended and not psutil.pid_exists(status.pid):
            raise UserError(f"the trainer of {path.parent} is gone. If it was killed, its command resumes")
        time.sleep(not status.ended)
        last = status


class TrainingView:
    def __init__(self, name: str, folder: Path, *, shown: bool) -> None:
        self._name, self._folder, self._shown = name, folder, shown
        # GRPO's rollouts draw a panel of their own between its lines.
        self._live = (
            Live(console=Console(stderr=True), auto_refresh=False)
            if sys.stderr.isatty() and name != "grpo"
            else None
        )
        self._line, self._due = f"{name} | starting", 0.0
        self._first: tuple[int, float] | None = None

    def __enter__(self) -> Self:
        if self._live and self._shown:
            self._live.start()
        self._save(ended=False)
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
        self._save(ended=True)

    def update(self, step: int, steps: int, metrics: Mapping[str, float]) -> None:
        now = time.monotonic()
        self._first = first = self._first or (step, now)
        parts = [
            self._name,
            f"step {step}/{steps}",
            *(f"{name} {metrics[name]:.4g}" for name in _SHOWN if name in metrics),
        ]
        if step > first[0]:
            parts.append(
                f"{timedelta(seconds=round((now - first[1]) * (steps - step) / (step - first[0])))} left"
            )
        self._line = " | ".join(parts)
        self._save(ended=False)
        if self._live:
            self._live.update(Text(self._line), refresh=True)
        elif now >= self._due or step == steps:
            self._due = now + _LINE_SECONDS
            note(self._line)

    def _save(self, *, ended: bool) -> None:
        if self._shown:
            with suppress(OSError), replacing(self._folder / TRAINING_STATUS) as file:
                file.write(msgspec.json.encode(TrainingStatus(self._line, os.getpid(), ended)))
