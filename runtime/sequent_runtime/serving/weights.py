"""Gives running SGLang servers new weights, and takes their GPU memory away and back."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.models.replies import Rejected
from sequent_runtime.models.server import Body, Server
from sequent_runtime.serving.settings import ADMIN_KEY
from sequent_runtime.tasks import task_group


class _Outcome(msgspec.Struct):
    success: bool = True
    message: str = ""


async def load_weights(servers: Sequence[Server], folder: Path, version: str) -> None:
    await _command(
        servers, "/update_weights_from_disk", {"model_path": str(folder), "weight_version": version}
    )


async def release_memory(servers: Sequence[Server]) -> None:
    """It frees nothing unless SGLang runs with `--enable-memory-saver`."""
    await _command(servers, "/release_memory_occupation", {})


async def resume_memory(servers: Sequence[Server]) -> None:
    """The weights are not restored, so `load_weights` must follow."""
    await _command(servers, "/resume_memory_occupation", {})


async def _command(servers: Sequence[Server], path: str, body: Body) -> None:
    async def send(server: Server) -> None:
        try:
            reply = await server.command(path, body, os.environ.get(ADMIN_KEY, ""))
        except Rejected as rejection:
            if rejection.status in (401, 403):
                raise UserError(f"{server.root}{path} needs the server's admin key in ${ADMIN_KEY}") from None
            raise
        outcome = msgspec.json.decode(reply or b"null", type=_Outcome | None)
        if outcome and not outcome.success:
            raise InfrastructureError(f"{server.root}{path} failed: {outcome.message}")

    async with task_group() as tasks:
        for server in servers:
            tasks.start_soon(send, server)
