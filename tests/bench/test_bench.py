"""Each suite runs and gives sound figures. No test here asserts a speed."""

import itertools
import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from sequent_bench.box import sampling
from sequent_bench.box.rollout import Levers
from sequent_bench.box.suite import run_one
from sequent_bench.cli import main
from sequent_bench.tune import recommend
from sequent_prover.settings import Goal
from tests.support.files import read_lines
from tests.support.server import FaultyServer
from tests.support.smt import SAT


@pytest.fixture
def bench(sequent):
    def invoke(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        if "--json" in arguments:
            return {table["title"]: table["rows"] for table in json.loads(result.stdout)["tables"]}
        return result.output

    return invoke


def test_solver_with_a_plot_and_a_comparison(bench, tmp_path):
    (tmp_path / "$own.smt2").write_text(SAT)
    tables = bench("solver", "$own.smt2", "--quick", "--json", "--out", "a.json", "--plot", "a.png")
    agreement = tables["Verdicts beside the z3 program's"]
    assert len(agreement) == 8
    assert all(row["we agree"] == row["z3 decides with no error"] > 0 for row in agreement.values())
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "after / before" in bench("compare", "a.json", "a.json")
    assert "not a result" in bench("compare", "a.json", "$own.smt2", fails=True)


def test_runtime_times_a_peer_and_refuses_one_that_skips_the_work(bench):
    peer = f"{sys.executable} -m sequent_bench.runtime.players bare {{url}} {{episodes}} {{concurrency}}"
    tables = bench("runtime", "--quick", "--json", "--peer", f"other={peer}")
    assert "other, idle tool" in tables["CPU a turn"]
    tokens, chat = tables["Episodes in flight"].values()
    assert (tokens["in flight"], tokens["gold"], chat["in flight"], chat["gold"]) == (41, 41, 164, 164)
    assert tokens["tokens each"] >= 13_000
    assert "played 0 turns" in bench("runtime", "--quick", "--peer", "lazy=true", fails=True)


def test_pipeline(bench):
    (rows,) = bench("pipeline", "--quick", "--latency", 0, "--json").values()
    assert [row["episodes/s"] > 0 for row in rows.values()] == [True] * 3


def test_box_calls_its_figures_simulated(bench):
    assert all(title.startswith("Simulated") for title in bench("box", "--quick", "--json"))


def test_the_simulation_repeats_and_pinning_saves_prefill():
    ours, again, dealt = (
        run_one("4B, 13k tokens", way, 0.3, 1) for way in (Levers(), Levers(), Levers(pinned=False))
    )
    assert ours == again
    assert 90 < ours["steady, % of limit"] <= 100
    assert ours["prefilled / generated"] < dealt["prefilled / generated"] / 2


def test_simulated_sampling_matches_the_beta_distributions_own_arithmetic():
    teacher = sampling.Teacher(gold=0.75, evenness=2)
    fixed, adaptive = (sampling.sample(teacher, goal, 4000, 0) for goal in (None, Goal()))
    never_in_four = (0.5 * 1.5 * 2.5 * 3.5) / (2 * 3 * 4 * 5)
    assert fixed["covered, %"] == pytest.approx(100 * (1 - never_in_four), abs=1)
    assert adaptive["covered, %"] > fixed["covered, %"]
    assert adaptive["covered / M tokens"] > 2 * fixed["covered / M tokens"]


def test_tune_plays_each_level(bench, serve):
    server = serve(latency=0.01)
    (rows,) = bench(
        "tune", "syllogisms:test:5", "--server", server.url, "--levels", "4,2", "-k", 2, "--json"
    ).values()
    assert {name: row["gold, %"] for name, row in rows.items()} == {"2": 100, "4": 100, "automatic": 100}
    assert server.turns == 2 * 3 * (2 + 4 + 4)


@pytest.mark.parametrize(
    ("speeds", "cut_off", "advice"),
    [
        ((50, 100, 99, 97), 0, ["Leave --concurrency out"]),
        ((50, 98, 100, 60), 0, ["Use --concurrency 16"]),
        ((25, 50, 100, 60), 20, ["Use --concurrency 32", "higher --levels", "Raise --max-tokens"]),
    ],
)
def test_tunes_advice(speeds, cut_off, advice):
    rows = {
        name: {"tokens/s": speed, "turns cut off, %": cut_off, "context full, %": 0}
        for name, speed in zip(("8", "16", "32", "automatic"), speeds, strict=True)
    }
    assert all(words in line for words, line in zip(advice, recommend(rows), strict=True))


def test_a_profile_accounts_for_all_of_a_runs_time(bench, sequent, serve, tmp_path):
    class Timed(FaultyServer):
        async def generate(self, body):
            reply = await super().generate(body)
            reply["meta_info"] |= {"e2e_latency": 0.04, "queue_time": 0.005, "first_token_latency": 0.015}
            return reply

    url = serve(kind=Timed, latency=0.05).url
    sequent("rollout", "syllogisms:test:3", "--server", url, "--concurrency", 2, "--out", "run")
    (rows,) = bench("profile", "run", "--trace", "trace.json", "--json").values()
    means = {phase: row["mean s"] for phase, row in rows.items()}
    assert [means[phase] for phase in ("queue", "prefill", "decode")] == pytest.approx([0.01, 0.02, 0.05])
    seconds = [row["seconds"] for row in read_lines(tmp_path / "run/trajectories.jsonl")]
    assert sum(means.values()) == pytest.approx(sum(seconds) / 12, abs=1e-3)

    events = json.loads((tmp_path / "trace.json").read_text())
    episodes = sorted(
        (event["tid"], event["ts"], event["dur"]) for event in events if "gold" in event["name"]
    )
    assert len(episodes) == 12
    for (track, start, length), (next_track, next_start, _) in itertools.pairwise(episodes):
        assert track != next_track or start + length <= next_start


def test_answers_beside_math_verify(bench):
    (rows,) = bench("answers", "--quick", "--workers", 1, "--json").values()
    assert (rows["ours"]["recall %"], rows["ours"]["false positives %"]) == (100, 0)
    assert rows["math-verify"]["pairs/s"] > 0


def test_evidence_under_both_rules(bench):
    rows = bench("evidence", Path(__file__).parents[1] / "fixtures/evidence.toml", "--json")["evidence.toml"]
    assert rows["hollow"]["gold by the paper's"] > rows["hollow"]["gold by ours"] == 0


def test_our_trainers_have_the_loss_of_stock_trl(bench, tiny_model):
    for rows in bench("train", "--quick", "--model", tiny_model, "--json").values():
        assert rows["ours"]["mean loss"] == pytest.approx(rows["stock TRL"]["mean loss"], abs=0.01)


def test_reading(bench):
    (rows,) = bench(
        "reading", "--episodes", 40, "--tokens", 500, "--command", "eval", "--command", "audit", "--json"
    ).values()
    assert list(rows) == ["eval", "audit"]


def test_a_short_run_under_every_fault_loses_nothing(bench):
    counts, _ = bench("faults", "--episodes", 3000, "--json").values()
    assert all(
        counts[fault]["count"]
        for fault in (
            "429",
            "reset",
            "stall",
            "broken JSON",
            "abort",
            "kill -9",
            "server restart",
            "killed worker",
        )
    )
    assert (
        counts["episodes lost"]["count"]
        == counts["episodes doubled"]["count"]
        == counts["episodes not gold"]["count"]
        == 0
    )
