"""Runs `sequent` as a user does, and watches what it and its children use."""

import subprocess
import sys
from contextlib import suppress
from typing import IO

import psutil


def start(*arguments: object, errors: IO[bytes]) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "sequent_prover", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)


def family_mb(pid: int) -> float:
    """Resident memory, summed. Pages that processes share count for each."""
    total = 0
    with suppress(psutil.Error):
        for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total / 2**20
