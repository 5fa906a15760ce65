"""Runs a server, and ends its whole process group when standard input closes.

The launcher holds the other end of that pipe, so the server goes when the launcher does, even by `kill -9`.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

_GRACE_SECONDS = 5


def main(command: list[str]) -> None:
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    while server.poll() is None and not stopping and not select.select([sys.stdin], [], [], 0.1)[0]:
        pass
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(server.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(0.05)
            server.poll()
            os.killpg(server.pid, 0)  # Raises once the group is empty.
        os.killpg(server.pid, signal.SIGKILL)
    sys.exit(abs(server.wait()))


if __name__ == "__main__":
    main(sys.argv[1:])
