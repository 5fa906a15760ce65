"""Launching servers, `sequent doctor` and `sequent watch`."""

import io
import json
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
import pytest
from rich.console import Console

from sequent_runtime.errors import UserError
from sequent_runtime.monitoring.live import panel
from sequent_runtime.monitoring.status import LaneStatus, Status, bottleneck
from sequent_runtime.scheduling.windows import Load
from sequent_runtime.serving.settings import ServeSettings
from tests.support.files import read_lines
from tests.support.server import finish
from tests.support.waiting import wait_until

FAKE = shlex.join([sys.executable, str(Path(__file__).parents[1] / "support/fake_sglang.py")])


@pytest.fixture(autouse=True)
def no_given_gpus(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def all_gone(report):
    def gone(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    return all(gone(pid) for server in read_lines(report) for pid in server["pids"])


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_serve_starts_a_server_for_each_group_and_always_takes_them_down(
    sequent, tokenizer, tmp_path, signal_number
):
    gpus = ["--gpus", "2-3,0,1", "--tp", "2"] if signal_number == signal.SIGINT else ["--gpus", "6-7"]
    command = [sys.executable, "-m", "sequent_prover", "serve", tokenizer, "--command", FAKE, "--port", "0"]
    with subprocess.Popen(
        [*command, *gpus, "--", "--report", "report"], stdout=subprocess.PIPE, text=True
    ) as box:
        try:
            flags = box.stdout.readline().split()
            assert "8 gold" in sequent("rollout", "syllogisms:test:2", *flags, "--out", "run")
        finally:
            box.send_signal(signal_number)
    servers = read_lines(tmp_path / "report")
    assert {server["gpus"] for server in servers} in ({"2,3", "0,1"}, {"6", "7"})
    assert all("--host=127.0.0.1" in server["argv"] for server in servers)
    assert wait_until(lambda: all_gone(tmp_path / "report"))


def test_a_server_that_fails_shows_its_log_and_takes_the_others_down(sequent, tokenizer, tmp_path):
    flags = ["--gpus", "0-1", "--port", 0, "--", "--report", "report", "--fail-on", 1]
    assert "CUDA out of memory" in sequent("serve", tokenizer, "--command", FAKE, *flags, fails=True)
    assert all_gone(tmp_path / "report")
    assert "no program 'nothing'" in sequent("serve", "m", "--command", "nothing", fails=True)


def test_a_recipe_serves_each_model_in_turn(sequent, tiny_model, tmp_path):
    (tmp_path / "recipe.toml").write_text(f"""
        problems = {{ train = ["syllogisms:train:2"], eval = ["syllogisms:test:2"] }}
        teacher.model = "{tiny_model}"
        student.model = "{tiny_model}"
        serve = {{ gpus = "0", command = "{FAKE}", flags = ["--report", "report"] }}
        rollout.goal = {{ gold = 1 }}
        sft.epochs = 1
    """)
    sequent("run", "recipe.toml", "--out", "out")
    models = [server["argv"][2].removeprefix("--model-path=") for server in read_lines(tmp_path / "report")]
    assert models == [str(tiny_model), str(tiny_model), str(tmp_path / "out/sft")]
    assert len(read_lines(tmp_path / "out/rollout/trajectories.jsonl")) == 2
    assert all_gone(tmp_path / "report")


def test_gpus_count_within_those_that_a_job_was_given(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,GPU-abc")
    assert ServeSettings().gpu_groups() == [["4"], ["5"], ["GPU-abc"]]
    assert ServeSettings(gpus="1-2", tp=2).gpu_groups() == [["5", "GPU-abc"]]
    for wrong in ({"gpus": "3"}, {"gpus": "1-0"}, {"gpus": "0,0"}, {"gpus": "x"}, {"tp": 2}):
        with pytest.raises(UserError):
            ServeSettings(**wrong).gpu_groups()


def test_doctor_passes_a_good_server_and_says_what_is_short(sequent, serve):
    lines = sequent("doctor", "--server", serve(context=8000).url, "--json").splitlines()
    findings = {finding["check"]: finding for finding in map(json.loads, lines)}
    for check in ("Z3", "time limit", "model", "template", "tool call"):
        assert findings[check]["result"] == "ok", findings[check]
    assert findings["context"]["result"] == "warning"
    if sys.platform == "linux":
        assert findings["sandbox"]["result"] == findings["memory limit"]["result"] == "ok"


@pytest.mark.parametrize(
    ("fault", "message"), [("silent", "no script in 1 turns"), ("ids", "another tokenizer")]
)
def test_doctor_fails_a_server_that_would_waste_a_run(serve, fault, message):
    server = serve(lambda prompt: finish("True"))
    if fault == "ids":
        server._encode = lambda text: [1, 2, 3]
    command = [sys.executable, "-m", "sequent_prover", "doctor", "--server", server.url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("failed")
    assert message in done.stdout


@pytest.fixture
def finished(sequent, serve):
    sequent("rollout", "syllogisms:test:2", "--server", serve().url, "--out", "run")
    return msgspec.json.decode(sequent("watch", "run", "--json"), type=Status)


def running(status, *, usage=0.85, waiting=0, limit=50, up=True, **changes):
    load = Load(1000, waiting, 0, 400_000, usage, 12345)
    lanes = [
        LaneStatus(f"a-long-host-name.example:3000{n}", up, 1000, limit, 12345, 0.9, 0, load)
        for n in range(8)
    ]
    healthy = {
        "ended": False,
        "draining": False,
        "cpu": 0.1,
        "lanes": lanes,
        "in_flight": {"generating": 8000},
    }
    return msgspec.structs.replace(status, **healthy | changes)


def test_watch_follows_a_run_and_notices_one_that_was_killed(sequent, finished, tmp_path):
    assert "episodes: 8/8" in sequent("watch", "run")
    (tmp_path / "run/status.json").write_bytes(msgspec.json.encode(running(finished, written=0)))
    assert "has been silent" in sequent("watch", "run", fails=True)
    assert "no run has started" in sequent("watch", "nowhere", fails=True)


def test_the_bottleneck_is_named(finished):
    cases = {
        "decoding": {},
        "waiting for": {"up": False},
        "--shard": {"cpu": 0.99},
        "Z3": {"solver_queue": 90, "in_flight": {"solving": 100, "generating": 5}},
        "refuses": {"retries_a_second": 9},
        "the tail": {"draining": True, "usage": 0.1},
        "overfull: lower or drop --concurrency": {"waiting": 900, "limit": None},
        "cap on requests": {"waiting": 900, "usage": 0.2},
        "too few episodes": {"usage": 0.1, "limit": None},
    }
    for words, changes in cases.items():
        assert words in bottleneck(running(finished, **changes))


def test_the_panel_fits_a_small_terminal_and_shows_text_as_text(finished):
    screen = io.StringIO()
    Console(file=screen, width=80).print(panel(running(finished, title="[red]m", last_error="\x1b[2J[/x]")))
    text = screen.getvalue()
    assert len(text.splitlines()) <= 24
    assert all(words in text for words in ("[red]m", "\\x1b[2J[/x]", "30007", "12,345", "85%", "cache hits"))
