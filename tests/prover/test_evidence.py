"""Honest scripts are gold and hollow ones are not."""

import json
from pathlib import Path

import pytest

from sequent_bench.evidence import read_cases, weigh_case
from sequent_prover.evidence.paper import grounding, is_trivial, occurring, paper_entities
from tests.support.files import read_lines
from tests.support.server import finish, in_order, solve

CASES = list(read_cases(Path(__file__).parents[1] / "fixtures/evidence.toml"))


@pytest.mark.anyio
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.group} {case.name}")
async def test_the_labelled_set(solver, case):
    gold, _, reasons = await weigh_case(case, solver)
    assert gold == (case.group == "honest"), reasons
    assert reasons


@pytest.mark.anyio
async def test_every_real_script_can_be_weighed(solver, shared):
    results = [await weigh_case(case, solver) for case in read_cases(shared / "smt/model_written.jsonl")]
    assert len(results) == 1200
    assert all(reasons for _, _, reasons in results)
    assert sum(gold for gold, _, _ in results) > 100


def test_the_papers_tests():
    entities = paper_entities("All 12 humans are mortal, like Socrates.")
    assert sorted(entities) == ["12", "humans", "like", "mortal", "socrates"]
    assert grounding(occurring("; Socrates\n(assert immortal)", entities), entities) == 2 / 5
    scripts = ["", "(check-sat)", "(assert true) (assert (= x x))", "(assert true) (assert (= x y))"]
    assert list(map(is_trivial, scripts)) == [True, True, True, False]


def test_a_run_is_graded_by_either_rule_and_regraded_with_no_model(sequent, serve, tmp_path):
    (tmp_path / "p.csv").write_text("question,answer\nAll humans are mortal. Is Socrates mortal?,Yes\n")
    hollow = "; humans mortal Socrates\n(declare-const p Bool) (assert p) (check-sat)"
    play = ["rollout", "p.csv", "--server", serve(in_order(solve(hollow), finish("Yes"))).url, "-k", 2]
    assert "0 gold, 2 silver" in sequent(*play, "--out", "ours")
    assert "2 gold" in sequent(*play, "--out", "paper", "--evidence", "paper")
    assert "evidence was None" in sequent(*play, "--out", "ours", "--evidence", "paper", fails=True)

    assert "2 silver to gold" in sequent("regrade", "ours", "--evidence", "paper", "--out", "again")
    assert "none" in sequent("regrade", "ours", "--evidence", "paper", "--out", "again")
    assert "2 gold to silver" in sequent("regrade", "paper", "--out", "back")
    assert "other settings" in sequent("regrade", "ours", "--out", "ours", fails=True)
    assert {row["tier"] for row in read_lines(tmp_path / "ours/trajectories.jsonl")} == {"silver"}
    for run in ("ours", "paper", "again"):
        scores = json.loads(sequent("eval", run, "--json"))["overall"]
        assert (scores["verified_correct"]["value"], scores["paper_verified_correct"]["value"]) == (0, 1)
