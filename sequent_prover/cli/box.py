"""`sequent serve`, `sequent doctor` and `sequent watch`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from sequent_prover.cli.common import PATH, build, json_option, options_from, print_json, print_text
from sequent_prover.cli.episodes import model_options, read_model_options
from sequent_runtime.errors import UserError
from sequent_runtime.serving.settings import ServeSettings

_STALE_SECONDS = 15


@click.command()
@click.argument("model")
@click.argument("flags", nargs=-1)
@options_from(
    ServeSettings,
    gpus="Such as 0-3,6.",
    tp="GPUs for each server.",
    command="SGLang's command, which may be in another environment.",
    start_seconds="How long the servers may take to start.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=30000, help="The first server's.  [default: 30000]"
)
@click.option(
    "--logs", type=PATH, default="sglang-logs", show_default=True, help="The folder for their logs."
)
def serve(model: str, port: int, logs: Path, **options: Any) -> None:
    """Run SGLang on this machine's GPUs, until Ctrl-C.

    It prints the --server flags for `sequent rollout`. FLAGS after -- go to SGLang.

    Example: sequent serve Qwen/Qwen3-4B --gpus 0-7 -- --context-length 32768
    """
    from sequent_runtime.serving.launch import launch, watch_over

    with launch(model, build(ServeSettings, options), logs, port) as servers:
        print_text(" ".join(f"--server {server.url}" for server in servers))
        sys.stdout.flush()
        with suppress(KeyboardInterrupt):
            watch_over(servers)


@click.command()
@model_options
@json_option
def doctor(as_json: bool, **options: Any) -> None:
    """Check this machine, and a server if one is named.

    Example: sequent doctor --server http://127.0.0.1:30000
    """
    from sequent_prover.doctor import examine
    from sequent_runtime.tasks import run

    async def report() -> bool:
        failed = False
        async for finding in examine(*read_model_options(options | {"retry_seconds": 0})):
            failed |= finding.result == "failed"
            line = f"{finding.result:8} {finding.check:13} {finding.detail}"
            print_json(finding) if as_json else print_text(line)
        return failed

    sys.exit(int(run(report())))


@click.command()
@click.argument("run", type=PATH)
@json_option
def watch(run: Path, as_json: bool) -> None:
    """Follow a run from another terminal, until it ends. With --json, print its status once.

    Example: sequent watch runs/first
    """
    from sequent_prover.trajectory import STATUS
    from sequent_runtime.monitoring.live import REFRESH_SECONDS, display
    from sequent_runtime.monitoring.status import Status
    from sequent_runtime.monitoring.training import TRAINING_STATUS, follow_training

    # A recipe's folder has one for each stage.
    trainers = [*run.glob(TRAINING_STATUS), *run.glob(f"*/{TRAINING_STATUS}")]
    newest = max([*trainers, *run.glob(f"*/{STATUS}")], key=lambda file: file.stat().st_mtime, default=None)
    if newest in trainers:
        for line in follow_training(newest):
            print_json(line) if as_json else print_text(line.line)
            if as_json:
                break
        return

    def read() -> Status:
        files = [*run.glob(STATUS), *run.glob(f"*/{STATUS}")]
        if not files:
            raise UserError(f"{run} has no {STATUS}: no run has started there")
        latest = max(files, key=lambda file: file.stat().st_mtime)
        try:
            return msgspec.json.decode(latest.read_bytes(), type=Status)
        except msgspec.DecodeError as error:
            raise UserError(f"{latest}: {error}") from None

    status = read()
    if as_json:
        print_json(status)
        return
    with display(sys.stdout) as show:
        show(status)
        while not status.ended:
            if (silence := time.time() - status.written) > _STALE_SECONDS:
                raise UserError(
                    f"{run} has been silent for {silence:.0f} s. If it was killed, its command resumes"
                )
            time.sleep(REFRESH_SECONDS)
            show(status := read())
