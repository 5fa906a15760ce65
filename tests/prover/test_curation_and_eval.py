import json
from itertools import combinations
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_prover.metrics import Tally, estimate, pass_all, pass_at
from tests.support.files import read_lines, write_lines


@pytest.fixture
def trajectories(sequent, tmp_path):
    sequent("rollout", "syllogisms:train:30", "--model", "scripted-teacher", "--out", "run")
    return read_lines(tmp_path / "run/trajectories.jsonl")


def scored(folder, **correct):
    """A run in which each named problem has so many right answers of four."""
    folder.mkdir()
    rows = [
        {"version": 1, "problem_id": name, "benchmark": "b", "sample": sample, "correct": sample < count}
        | {"stop": "finished", "tier": "gold" if sample < count else "rejected"}
        for name, count in correct.items()
        for sample in range(4)
    ]
    return write_lines(folder / "trajectories.jsonl", rows)


def test_every_trajectory_is_a_row_or_has_a_reason(sequent, tmp_path, trajectories):
    sequent("curate", "run", "--out", "data")
    sft, left_out = (read_lines(tmp_path / "data" / name) for name in ("sft.jsonl", "left_out.jsonl"))
    gold = {json.dumps(row["messages"]) for row in trajectories if row["tier"] == "gold"}
    assert sorted(json.dumps(row["messages"]) for row in sft) == sorted(gold)
    assert len(sft) + len(left_out) == len(trajectories)
    assert {row["reason"] for row in left_out} == {"duplicate", "silver", "rejected"}
    assert all(row["details"] for row in left_out)


def test_a_pair_is_a_gold_trace_and_a_lesser_one_of_the_same_problem(sequent, tmp_path, trajectories):
    sequent("curate", "run", "--out", "data")
    tiers = {(row["problem_id"], json.dumps(row["messages"])): row["tier"] for row in trajectories}
    pairs = read_lines(tmp_path / "data/dpo.jsonl")
    assert pairs
    for pair in pairs:
        chosen, rejected = (
            tiers[pair["problem_id"], json.dumps(pair["prompt"] + pair[side])]
            for side in ("chosen", "rejected")
        )
        assert chosen == "gold" != rejected


def test_curation_does_not_depend_on_the_order_in_which_episodes_ended(sequent, tmp_path, trajectories):
    sequent("curate", "run", "--out", "first")
    write_lines(tmp_path / "run/trajectories.jsonl", trajectories[::-1])
    sequent("curate", "run", "run", "--out", "second")
    for name in ("sft.jsonl", "dpo.jsonl"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()


def test_curation_overwrites_no_one_elses_files(sequent, tmp_path, trajectories):
    (tmp_path / "sft.jsonl").write_text("mine")
    assert "has sft.jsonl" in sequent("curate", "run", "--out", ".", fails=True)
    assert (tmp_path / "sft.jsonl").read_text() == "mine"
    assert "nowhere is not a run" in sequent("curate", "nowhere", "--out", "data", fails=True)


def test_metrics_worked_by_hand(sequent, tmp_path):
    scored(tmp_path / "run", a=4, b=2, c=1, d=0)
    overall = json.loads(sequent("eval", "run", "--json"))["overall"]
    expected = {"avg@4": 7 / 16, "pass@1": 7 / 16, "pass@2": (1 + 5 / 6 + 1 / 2) / 4, "pass@4": 3 / 4}
    expected |= {"pass^2": (1 + 1 / 6) / 4, "pass^4": 1 / 4}
    assert {name: overall[name]["value"] for name in expected} == pytest.approx(expected)
    assert all(0 <= score["low"] < score["value"] < score["high"] <= 1 for score in overall.values())
    assert "43.8%" in sequent("eval", "run")


def test_two_runs_are_compared_on_the_problems_that_they_share(sequent, tmp_path):
    scored(tmp_path / "before", a=1, b=2, only_here=0)
    scored(tmp_path / "after", a=4, b=2)
    difference = json.loads(sequent("eval", "before", "after", "--json"))["difference"]["avg@4"]
    assert (difference["value"], difference["problems"]) == (3 / 8, 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows + rows[:1], "appears twice"),
        (lambda rows: [rows[0], rows[1] | {"correct": "yes"}], "line 2: Expected `bool`"),
        (lambda rows: [rows[0] | {"version": 99}], "version"),
        (lambda rows: [], "no episodes"),
    ],
)
def test_a_damaged_run_is_not_scored(sequent, tmp_path, damage, message):
    path = scored(tmp_path / "run", a=1)
    write_lines(path, damage(read_lines(path)))
    assert message in sequent("eval", "run", fails=True)


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.integers(1, 8))
def test_the_estimators_equal_a_count_over_all_subsets(results, k):
    subsets, tally = list(combinations(results, k)), Tally(len(results), sum(results))
    assert pass_at(k, tally) == (pytest.approx(mean(map(any, subsets))) if subsets else None)
    assert pass_all(k, tally) == (pytest.approx(mean(map(all, subsets))) if subsets else None)


def test_intervals_match_the_normal_approximation_and_never_claim_certainty():
    half = estimate([0.0, 1.0] * 200)
    assert (half.low, half.high) == pytest.approx((0.451, 0.549), abs=0.004)
    assert estimate([1.0] * 10).low == pytest.approx(0.722, abs=0.001)
