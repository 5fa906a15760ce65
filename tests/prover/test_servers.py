"""Ranks, admission, outages and aborts, over real sockets."""

import asyncio
import json
import resource
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack

import pytest
from aiohttp import web

from sequent_bench.scripted_server import serving
from sequent_runtime.models import server as http
from sequent_runtime.models import sglang
from tests.support.files import read_lines
from tests.support.server import FaultyServer, logician, reset, status
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(http, "_FIRST_DELAY", 0.01)
    monkeypatch.setattr(sglang, "LOAD_SECONDS", 0.02)


def command(servers, problems, *flags):
    urls = [f"--server={server.url}" for server in servers]
    return ["rollout", f"syllogisms:test:{problems}", *urls, "--out", "run", *map(str, flags)]


def started(arguments, folder, **options):
    return subprocess.Popen([sys.executable, "-m", "sequent_prover", *arguments], cwd=folder, **options)


def test_a_problems_episodes_stay_on_one_rank_and_ranks_share_the_work(sequent, serve):
    servers = [serve(ranks=4, latency=0.01) for _ in range(2)]
    sequent(*command(servers, 80, "--concurrency", 32))
    homes = defaultdict(set)
    for server in servers:
        for request in server.requests:
            question = server.template.vocabulary.decode(request["input_ids"]).split("<|im_end|>")[1]
            homes[question].add((server.url, request["routed_dp_rank"]))
    assert [len(ranks) for ranks in homes.values()] == [1] * 80
    shares = Counter(rank for (rank,) in homes.values())
    assert len(shares) == 8
    assert max(shares.values()) <= 2 * min(shares.values())


def test_replies_from_another_rank_are_counted(sequent, serve):
    class Deaf(FaultyServer):
        async def generate(self, body):
            return await super().generate(body | {"routed_dp_rank": 0})

    sequent(*command([serve(kind=Deaf, ranks=2)], 2, "-k", 1))
    assert [lane["misrouted"] for lane in json.loads(sequent("watch", "run", "--json"))["lanes"]] == [0, 2]


class Cached(FaultyServer):
    """Each request takes 5,000 tokens of a cache of 100,000."""

    def routes(self):
        return super().routes() | {"/v1/loads": self.loads}

    async def loads(self, _):
        tokens = 5000 * self.in_flight
        figures = {"num_running_reqs": self.in_flight, "num_waiting_reqs": 0, "num_total_tokens": tokens}
        return {"loads": [figures | {"max_total_num_tokens": 100_000, "token_usage": tokens / 100_000}]}


def test_admission_follows_the_servers_cache_unless_a_concurrency_is_given(sequent, serve):
    automatic, fixed = (serve(kind=Cached, latency=0.3) for _ in range(2))
    sequent(*command([automatic], 15))
    sequent(*command([fixed], 15, "--concurrency", 60, "--out", "fixed"))
    assert 14 <= automatic.peak_in_flight <= 30
    assert fixed.peak_in_flight > 45


def test_a_host_that_says_429_is_soon_asked_for_less(sequent, serve):
    class Limited(FaultyServer):
        refusals = 0

        async def chat(self, body):
            if self.in_flight >= 10:
                self.refusals += 1
                raise web.HTTPTooManyRequests
            return await super().chat(body)

    automatic, fixed = (serve(kind=Limited, latency=0.02) for _ in range(2))
    assert "600 gold" in sequent(*command([automatic], 150, "--api", "openai"))
    sequent(*command([fixed], 150, "--api", "openai", "--concurrency", 64, "--out", "fixed"))
    assert automatic.refusals < fixed.refusals / 2


@pytest.mark.parametrize("api", ["sglang", "openai"])
@pytest.mark.parametrize("spare", [False, True])
def test_a_server_that_dies_costs_a_pause_or_a_move(serve, tokenizer, tmp_path, api, spare):
    first = FaultyServer(logician, tokenizer, latency=0.02)
    others = [serve(latency=0.02)] if spare else []
    with ExitStack() as stack:
        with serving(first) as first.url:
            arguments = command([first, *others], 40, "--api", api, "--concurrency", 8)
            run = stack.enter_context(started(arguments, tmp_path, stdout=subprocess.PIPE, text=True))
            stack.callback(run.kill)
            wait_until(lambda: first.turns > 20)
        if not spare:
            status_file = tmp_path / "run/status.json"
            wait_until(
                lambda: (
                    status_file.exists() and json.loads(status_file.read_text())["in_flight"].get("paused")
                )
            )
            stack.enter_context(serving(first, int(first.url.rpartition(":")[2])))
        assert "160 gold" in run.communicate(timeout=120)[0]
    assert read_lines(tmp_path / "run/lost.jsonl") == []
    assert len(read_lines(tmp_path / "run/trajectories.jsonl")) == 160


def test_episodes_leave_a_server_that_only_fails(sequent, serve, tmp_path):
    broken = serve()
    broken.faults += [status(500)] * 10_000
    assert "40 gold" in sequent(*command([broken, serve()], 10))
    assert read_lines(tmp_path / "run/lost.jsonl") == []


def test_episodes_leave_a_server_that_goes_silent(sequent, serve, monkeypatch):
    class Frozen(Cached):
        async def handle(self, request):
            if request.path == "/generate" or self.turns:
                self.turns += 1
                await asyncio.Event().wait()
            return await super().handle(request)

    monkeypatch.setattr(sglang, "_SILENCE_SECONDS", 0)
    monkeypatch.setattr(http, "_PROBE_SECONDS", 2)
    assert "8 gold" in sequent(*command([serve(kind=Frozen), serve()], 2))


def test_an_idle_connection_that_the_server_resets_costs_one_retry(sequent, serve):
    server = serve()
    server.faults += [None, reset]
    assert "1 gold" in sequent(*command([server], 1, "-k", 1))
    assert server.requests[1]["input_ids"] == server.requests[2]["input_ids"]
    assert len({request["rid"] for request in server.requests}) == 3


class Abortable(FaultyServer):
    def routes(self):
        return super().routes() | {"/abort_request": self.abort}

    async def abort(self, body):
        self.aborted = [*getattr(self, "aborted", []), body["rid"]]


def test_a_request_that_got_no_answer_is_aborted(sequent, serve):
    server = serve(kind=Abortable, latency=0.2)
    server.faults.append(reset)
    sequent(*command([server], 1, "-k", 1))
    assert server.aborted == [server.requests[0]["rid"]]


def test_ctrl_c_aborts_our_requests_and_no_one_elses(serve, tmp_path):
    server = serve(kind=Abortable, latency=1000)
    with started(command([server], 3), tmp_path) as run:
        wait_until(lambda: server.in_flight == 12)
        run.send_signal(signal.SIGINT)
    (prefix,) = server.aborted
    assert len(prefix) > 12
    assert all(request["rid"].startswith(prefix) for request in server.requests)


def test_a_full_disk_stops_the_run_cleanly_and_the_same_command_finishes_it(sequent, serve, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = command([serve()], 20)
    with started(arguments, tmp_path, preexec_fn=small_disk, stderr=subprocess.PIPE, text=True) as run:
        complaint = run.stderr.read()
    assert run.returncode == 1
    assert "cannot write run/trajectories.jsonl" in complaint.splitlines()[-1]
    assert 0 < len(read_lines(tmp_path / "run/trajectories.jsonl")) < 80
    assert "80 gold" in sequent(*arguments)
    rows = read_lines(tmp_path / "run/trajectories.jsonl")
    assert len({(row["problem_id"], row["sample"]) for row in rows}) == len(rows) == 80


def test_two_processes_cannot_write_one_run(sequent, serve, tmp_path):
    server = serve(latency=1000)
    with started(command([server], 1), tmp_path) as run:
        wait_until(lambda: server.in_flight)
        try:
            assert "another process is writing" in sequent(*command([server], 1), fails=True)
        finally:
            run.kill()


def test_a_burst_of_large_replies_lets_other_tasks_run_in_between(serve, sequent, monkeypatch):
    """Counted in replies and not in seconds, so that it holds on a machine of any speed."""
    from sequent_runtime.models import chat

    server, in_one_go, most = serve(lambda prompt: "word " * 20_000, latency=0.5), 0, 0

    def decode(reply, real=chat._decode):
        nonlocal in_one_go, most
        in_one_go += 1
        most = max(most, in_one_go)
        asyncio.get_running_loop().call_soon(reset_count)
        return real(reply)

    def reset_count():
        nonlocal in_one_go
        in_one_go = 0

    monkeypatch.setattr(chat, "_decode", decode)
    sequent(*command([server], 100, "--api", "openai", "--concurrency", 400, "--reminders", 0))
    assert 1 <= most <= 8
