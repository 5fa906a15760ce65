"""Runs as a whole: resuming, faults of the server, and what stops a run before it starts."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import time

import pytest

from sequent_bench.scripted_server import ScriptedServer
from sequent_runtime.descriptors import allow_connections
from sequent_runtime.models import server as http
from tests.support.files import read_lines
from tests.support.server import reset, status

ABORTED = '{"output_ids": [5], "meta_info": {"finish_reason": {"type": "abort"}}, "choices": []}'


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(http, "_FIRST_DELAY", 0.01)


def command(url, problems=3, *flags):
    return ["rollout", f"syllogisms:test:{problems}", "--server", url, "--out", "run", *map(str, flags)]


def keys(folder):
    return sorted((row["problem_id"], row["sample"]) for row in read_lines(folder / "run/trajectories.jsonl"))


def every_key(problems, k=4):
    return sorted((f"test-{number}", sample) for number in range(problems) for sample in range(k))


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/"])
def test_the_model_and_api_come_from_the_servers_listing(sequent, serve, tmp_path, suffix):
    server = serve()
    assert "12 gold" in sequent(*command(server.url + suffix))
    assert all("input_ids" in request for request in server.requests)
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"]["model"] == "scripted"


def test_seeds_differ_by_sample_and_turn_and_repeat_by_run(sequent, serve):
    def seeds(*flags):
        server = serve()
        sequent(*command(server.url, 3, *flags))
        return {request["sampling_params"]["sampling_seed"] for request in server.requests}

    first = seeds()
    assert len(first) == 3 * 4 * 2
    assert seeds("--out", "again") == first
    assert not seeds("--out", "other", "--seed", 1) & first


def test_the_same_command_plays_only_what_is_missing(sequent, serve, tmp_path):
    server, path = serve(), tmp_path / "run/trajectories.jsonl"
    sequent(*command(server.url))
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:7]) + lines[7][:100])
    server.requests.clear()
    assert "12 gold" in sequent(*command(server.url))
    assert keys(tmp_path) == every_key(3)
    assert len(server.requests) == 5 * 2
    assert "12 gold" in sequent(*command(server.url))
    assert len(server.requests) == 5 * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--temperature", 1], "sampling.temperature was 0.6 and is now 1.0"),
        (["--limit", 2], "problems.count was 3 and is now 2"),
        (["--api", "openai"], "interface"),
    ],
)
def test_a_folder_made_with_other_settings_is_left_alone(sequent, serve, tmp_path, flags, message):
    server = serve()
    sequent(*command(server.url))
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    assert message in sequent(*command(server.url, 3, *flags), fails=True)
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


@pytest.mark.parametrize("api", ["sglang", "openai"])
def test_transient_faults_are_retried(sequent, serve, api):
    server = serve()
    server.faults += [status(503), status(429, **{"Retry-After": "0.05"}), reset, status(502, "<html>")]
    server.faults += [status(200, '{"cut'), status(200, ABORTED)]
    assert "1 gold" in sequent(*command(server.url, 1, "-k", 1, "--api", api))
    assert len(server.requests) == 6 + 2


def test_a_lost_episode_is_no_wrong_answer_and_is_played_again(sequent, serve, tmp_path):
    server = serve()
    server.faults += [None, None, status(500, "boom"), status(500, "boom")]
    arguments = command(server.url, 3, "-k", 1, "--concurrency", 1, "--retry-seconds", 0)
    assert "1 episodes were lost" in sequent(*arguments, fails=True)
    assert "boom" in read_lines(tmp_path / "run/lost.jsonl")[0]["error"]
    report = json.loads(sequent("eval", "run", "--json"))
    assert (report["overall"]["avg@1"]["value"], report["missing"]) == (1, 1)
    sequent(*arguments)
    assert keys(tmp_path) == every_key(3, k=1)


def test_a_wrong_url_or_model_stops_the_run_before_it_starts(sequent, serve, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "cannot reach" in sequent(*command(f"http://127.0.0.1:{unused.getsockname()[1]}"), fails=True)
    url = serve().url
    assert "Check the URL" in sequent(*command(f"{url}/wrong"), fails=True)
    assert "is not a URL" in sequent(*command("localhost:30000"), fails=True)
    assert "no model 'other'. It has: scripted" in sequent(*command(url, 3, "--model", "other"), fails=True)
    assert not (tmp_path / "run").exists()


def test_the_key_comes_from_the_environment_and_is_written_nowhere(sequent, serve, tmp_path, monkeypatch):
    server = serve()
    server.key = "sk-right"
    assert "$OPENAI_API_KEY is not set" in sequent(*command(server.url), fails=True)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
    message = sequent(*command(server.url), fails=True)
    assert "$OPENAI_API_KEY is wrong" in message
    assert "sk-wrong" not in message
    monkeypatch.setenv("OPENAI_API_KEY", "sk-right")
    server.faults.append(status(500, "bad header sk-right"))
    sequent(*command(server.url, 3, "--retry-seconds", 0))
    assert not any("sk-right" in path.read_text() for path in (tmp_path / "run").iterdir())


def test_a_chat_host_may_want_another_name_for_the_token_limit(sequent, serve):
    server = serve()
    server.faults.append(status(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."))
    sequent(*command(server.url, 1, "-k", 1, "--api", "openai"))
    assert server.requests[-1]["max_completion_tokens"] == 16384


def test_a_chat_hosts_full_context_ends_the_episode(sequent, serve, tmp_path):
    server = serve()
    server.faults += [None, *[status(400, "This model's maximum context length is 2048 tokens")] * 2]
    sequent(*command(server.url, 1, "-k", 1, "--api", "openai"))
    assert read_lines(tmp_path / "run/trajectories.jsonl")[0]["stop"] == "context_full"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_episodes_and_resumes(sequent, serve, tmp_path, signal_number):
    server, path = serve(latency=0.02), tmp_path / "run/trajectories.jsonl"
    arguments = command(server.url, 100, "--concurrency", 8)
    with subprocess.Popen(
        [sys.executable, "-m", "sequent_prover", *arguments], stderr=subprocess.PIPE
    ) as run:
        while run.poll() is None and not (path.exists() and path.stat().st_size > 200_000):
            time.sleep(0.01)
        run.send_signal(signal_number)
        complaint = run.stderr.read().decode()
    saved = path.read_bytes()
    assert "Traceback" not in complaint
    if signal_number == signal.SIGINT:
        assert run.returncode == 130
    server.latency = 0
    assert "400 gold" in sequent(*arguments)
    assert path.read_bytes().startswith(saved)
    assert keys(tmp_path) == every_key(100)


class Gate(ScriptedServer):
    """Answers no one until so many requests wait."""

    opens_at = 0
    opened = None

    async def think(self):
        self.opened = self.opened or asyncio.Event()
        if self.in_flight >= self.opens_at:
            self.opened.set()
        await asyncio.wait_for(self.opened.wait(), 120)


@pytest.mark.parametrize("api", ["sglang", "openai"])
def test_thousands_of_episodes_in_flight_under_the_usual_descriptor_limit(serve, tmp_path, api):
    allow_connections(4096)
    server = serve(kind=Gate)
    server.opens_at = 4096
    limited = ["sh", "-c", 'ulimit -Sn 1024 && exec "$@"', "sh", sys.executable, "-m", "sequent_prover"]
    arguments = command(server.url, 1024, "--concurrency", 4096, "--api", api)
    done = subprocess.run([*limited, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert "4096 gold" in done.stdout, done.stderr
    assert "0 requests retried" in done.stderr.splitlines()[-1]
    assert server.peak_in_flight == 4096
