"""Stands in for the `sglang` command. It has a child that ignores SIGTERM, as a stuck scheduler would."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from sequent_bench.scripted_server import serving
from tests.support.server import FaultyServer, logician

parser = argparse.ArgumentParser()
for flag in ("--model-path", "--port", "--report", "--fail-on"):
    parser.add_argument(flag)
options, _ = parser.parse_known_args()
gpus = os.environ["CUDA_VISIBLE_DEVICES"]
stubborn = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(600)"
child = subprocess.Popen([sys.executable, "-c", stubborn if gpus == "7" else "import time; time.sleep(600)"])
with Path(options.report).open("a") as report:
    print(json.dumps({"pids": [os.getpid(), child.pid], "gpus": gpus, "argv": sys.argv}), file=report)
if gpus == options.fail_on:
    sys.exit("CUDA out of memory")


class Server(FaultyServer):
    def routes(self):
        return super().routes() | {"/health": self.models}

    async def models(self, _):
        return {"data": [{"id": options.model_path, "owned_by": "sglang"}]}


with serving(Server(logician, Path(options.model_path)), int(options.port)):
    time.sleep(600)
