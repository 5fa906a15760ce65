"""One SGLang server for each GPU, or group of GPUs.

Separate servers, and not `--dp-size`: each then has a front end of its own, and fails alone.
"""

import http.client
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sequent_runtime.errors import UserError
from sequent_runtime.serving import guard
from sequent_runtime.serving.settings import ServeSettings
from sequent_runtime.terminal import note

_HOST = "127.0.0.1"
_ENVIRONMENT = {
    "SGLANG_HOST_IP": _HOST,
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "SGLANG_TIMEOUT_KEEP_ALIVE": "120",
}
_LOG_LINES = 30


@dataclass
class Launched:
    port: int
    log: Path
    process: "subprocess.Popen[bytes]"

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"

    def is_ready(self) -> bool:
        connection = http.client.HTTPConnection(_HOST, self.port, timeout=30)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False

    def failure(self, what: str) -> UserError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-_LOG_LINES:])
        return UserError(f"the server at {self.url} {what}. The end of {self.log}:\n{tail}")

    def check(self) -> None:
        if self.process.poll() is not None:
            raise self.failure(f"ended with status {self.process.returncode}")


@contextmanager
def launch(model: str, settings: ServeSettings, logs: Path, first_port: int = 0) -> Iterator[list[Launched]]:
    """Servers that are ready, and gone when the block ends. They take free ports unless given the first."""
    command, groups = server_command(settings), settings.gpu_groups()
    ports = _free_ports([first_port and first_port + index for index in range(len(groups))])
    logs.mkdir(parents=True, exist_ok=True)
    servers: list[Launched] = []
    with tempfile.TemporaryDirectory() as meeting_place:
        try:
            for port, gpus in zip(ports, groups, strict=True):
                flags = [
                    *("serve", f"--model-path={model}", f"--host={_HOST}", f"--port={port}"),
                    *(f"--tp-size={settings.tp}", "--enable-metrics", "--log-level-http=warning"),
                ]
                own = {
                    "CUDA_VISIBLE_DEVICES": ",".join(gpus),
                    # Through a file, since torch would otherwise listen on every interface.
                    "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": f"file://{meeting_place}/{port}",
                }
                log = logs / f"sglang-{len(servers)}.log"
                servers.append(Launched(port, log, _start([*command, *flags, *settings.flags], own, log)))
            note(f"Starting SGLang on {len(groups) * settings.tp} GPUs. Its logs are in {logs}")
            _wait_until_ready(servers, settings.start_seconds)
            yield servers
        finally:
            for server in servers:
                assert server.process.stdin
                server.process.stdin.close()
            for server in servers:
                server.process.wait()


def watch_over(servers: list[Launched]) -> None:
    """Report each server that ends, and raise when the last does. Until then, episodes move to the others."""
    alive = list(servers)
    while True:
        time.sleep(0.5)
        for server in list(alive):
            try:
                server.check()
            except UserError as error:
                alive.remove(server)
                if not alive:
                    raise
                note(str(error))


def server_command(settings: ServeSettings) -> list[str]:
    try:
        program, *arguments = shlex.split(settings.command)
    except ValueError:
        raise UserError(f"{settings.command!r} is not a command") from None
    # Also beside this Python, whose environment need not be activated.
    path = os.pathsep.join([os.environ.get("PATH", ""), os.path.dirname(sys.executable)])
    if not (found := shutil.which(os.path.expanduser(program), path=path)):
        raise UserError(
            f"there is no program {program!r}. Install SGLang in an environment of its own, and name its "
            "`sglang` with --command, or `command` in a recipe"
        )
    return [found, *arguments]


def _start(command: list[str], variables: dict[str, str], log: Path) -> "subprocess.Popen[bytes]":
    # SGLang runs build tools from its own environment.
    path = os.pathsep.join([os.path.dirname(command[0]), os.environ.get("PATH", "")])
    with log.open("ab") as file:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", guard.__file__, *command],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            env=_ENVIRONMENT | os.environ | variables | {"PATH": path},
            start_new_session=True,
        )


def _free_ports(wanted: list[int]) -> list[int]:
    with ExitStack() as stack:
        try:
            listeners = [stack.enter_context(socket.create_server((_HOST, port))) for port in wanted]
        except (OSError, OverflowError):
            raise UserError(
                f"ports {wanted[0]} to {wanted[-1]} are not all free. Choose another --port"
            ) from None
        return [listener.getsockname()[1] for listener in listeners]


def _wait_until_ready(servers: list[Launched], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for server in servers:
        while not server.is_ready():
            for each in servers:
                each.check()
            if time.monotonic() > deadline:
                raise server.failure(f"was not ready after {seconds:g} s")
            time.sleep(0.25)
