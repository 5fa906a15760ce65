import shlex
from pathlib import Path

import pytest

from sequent_runtime.serving.launch import launch
from sequent_runtime.serving.settings import ServeSettings

HERE = Path(__file__).resolve().parent
COMMAND = shlex.join([str(HERE.parents[1] / ".venv-sglang/bin/python"), str(HERE / "cpu_sglang.py")])


@pytest.fixture(scope="session")
def start_sglang(tmp_path_factory):
    def start(model, *, context, cache):
        flags = (f"--context-length={context}", f"--max-total-tokens={cache}")
        return launch(
            str(model), ServeSettings("0", command=COMMAND, flags=flags), tmp_path_factory.mktemp("log")
        )

    return start
