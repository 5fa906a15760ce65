import json
import shutil
from collections import Counter
from itertools import combinations
from math import log2
from pathlib import Path
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_prover.evaluation import facts
from sequent_prover.evaluation.intervals import estimate
from sequent_prover.evaluation.metrics import Tally, majority, pass_all, pass_at
from tests.support.files import read_lines, write_lines
from tests.support.server import finish, solve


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


def test_metrics_worked_by_hand(sequent, tmp_path):
    scored(tmp_path / "run", a=4, b=2, c=1, d=0)
    overall = json.loads(sequent("eval", "run", "--json"))["overall"]
    expected = {"avg@4": 7 / 16, "pass@1": 7 / 16, "pass@2": (1 + 5 / 6 + 1 / 2) / 4, "pass@4": 3 / 4}
    expected |= {"pass^2": (1 + 1 / 6) / 4, "pass^4": 1 / 4, "stability": 1 / 3}
    assert {name: overall[name]["value"] for name in expected} == pytest.approx(expected)
    assert all(
        0 <= score["low"] < score["value"] < score["high"] <= 1 for score in map(overall.get, expected)
    )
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
    half = estimate([{"x": (0, 1)}, {"x": (1, 1)}] * 200)["x"]
    assert (half.low, half.high) == pytest.approx((0.451, 0.549), abs=0.004)
    assert estimate([{"x": (1, 1)}] * 10)["x"].low == pytest.approx(0.722, abs=0.001)


@given(st.lists(st.sampled_from(["right", "a", "b", "c", None]), min_size=1, max_size=7), st.integers(1, 7))
def test_a_vote_equals_a_count_over_all_subsets(answers, k):
    def wins(subset):
        votes = Counter(filter(None, subset))
        leaders = [answer for answer, count in votes.items() if count == max(votes.values())]
        return ("right" in leaders) / max(len(leaders), 1)

    rivals = Counter(answer for answer in answers if answer not in ("right", None))
    subsets, tally = (
        list(combinations(answers, k)),
        Tally(len(answers), answers.count("right"), tuple(rivals.values())),
    )
    assert majority(k, tally) == (pytest.approx(mean(map(wins, subsets))) if subsets else None)


def rewrite(path, change):
    write_lines(path, [row | change(row) for row in read_lines(path)])


def test_two_spellings_of_a_wrong_answer_vote_together(sequent, tmp_path):
    problem = {"question": "?", "answer": "x", "kind": "math"}
    answers = ["x", "\\frac{1}{\\sqrt2}", "\\sqrt{2}/2", "7"]
    rewrite(scored(tmp_path / "run", a=1), lambda row: {"problem": problem, "answer": answers[row["sample"]]})
    assert json.loads(sequent("eval", "run", "--json"))["overall"]["maj@4"]["value"] == 0


def test_micro_macro_and_categories(sequent, tmp_path):
    def place(row):
        benchmark = {"a": "big", "b": "big", "c": "big", "d": "small", "e": "apart"}[row["problem_id"]]
        category = "space" if benchmark == "apart" else "logic"
        return {
            "benchmark": benchmark,
            "problem": {"question": "?", "answer": "1", "kind": "number", "category": category},
        }

    rewrite(scored(tmp_path / "run", a=4, b=4, c=1, d=0, e=2), place)
    report = json.loads(sequent("eval", "run", "--json"))
    found = [report["overall"], report["macro"], report["categories"]["logic"], report["benchmarks"]["big"]]
    assert [each["avg@4"]["value"] for each in found] == pytest.approx(
        [11 / 20, (3 / 4 + 0 + 1 / 2) / 3, 9 / 16, 3 / 4]
    )


def test_paired_tests_transitions_and_matched_tokens(sequent, tmp_path):
    rewrite(scored(tmp_path / "before", a=1, b=2, c=3, d=4, e=0), lambda row: {"completion_tokens": 100})
    rewrite(scored(tmp_path / "after", a=4, b=4, c=4, d=4, e=1), lambda row: {"completion_tokens": 250})
    comparison = json.loads(sequent("eval", "before", "after", "--json"))["comparison"]
    # Four problems gain. Of the 16 ways to swap them, two give so large a difference.
    assert comparison["overall"]["avg@4"]["p"] == pytest.approx(2 / 16, abs=0.02)
    assert (
        comparison["overall"]["tokens"]["value"],
        comparison["overall"]["soundness"]["value"],
    ) == pytest.approx((150, 7 / 20))
    moves = {
        (old, new): share["value"]
        for old, row in comparison["transitions"].items()
        for new, share in row.items()
    }
    assert {move for move, share in moves.items() if share == 1} == {
        ("none", "some"),
        ("some", "all"),
        ("all", "all"),
    }
    match = comparison["matched_tokens"][0]
    assert [(match[side]["samples"], match[side]["tokens"]) for side in ("first", "other")] == [
        (2, 200),
        (1, 250),
    ]
    assert match["difference"]["value"] == pytest.approx(17 / 20 - (1 / 2 + 5 / 6 + 1 + 1) / 5)
    assert "Consistency transitions" in sequent("eval", "before", "after")


def test_the_agents_metrics_worked_by_hand(sequent, serve, tmp_path):
    (tmp_path / "p.csv").write_text("question,answer\nRain wets streets. It rains. Are streets wet?,Yes\n")
    proof = "(declare-const rains Bool)(declare-const wet Bool)"
    proof += "(assert (=> rains wet))(assert rains)(assert (not wet))(check-sat)"
    stub = "; rain wets streets\n(assert true)(check-sat)"
    episodes = [
        [solve(proof), finish("Yes")],
        [solve("(assert rains)(check-sat)"), solve(proof + "(get-model)"), finish("Yes")],
        [solve(stub), finish("No")],
        ["The answer is Yes"],
    ]
    waiting = [turn for episode in episodes for turn in episode]
    server = serve(lambda prompt: waiting.pop(0))
    sequent("rollout", "p.csv", "--server", server.url, "--concurrency", 1, "--reminders", 0, "--out", "run")
    overall = json.loads(sequent("eval", "run", "--json"))["overall"]

    def between(first, second):
        names, total = set(first + second), 0
        for p, q in ((first.count(name) / len(first), second.count(name) / len(second)) for name in names):
            total += sum(share * log2(2 * share / (p + q)) / 2 for share in (p, q) if share)
        return total

    short = ["assert", "check"]
    whole = [*short, "declare", "declare", "assert", "assert", "=>", "not"]
    longer = [*whole, "model"]
    expected = {
        "avg@4": 3 / 4,
        "maj@4": 1,
        "soundness": 2 / 3,
        "completeness": 2 / 3,
        "recovery": 1,
        "tool_efficiency": 1,
        "turn_efficiency": 2,
        "skeleton_variation": 1,
        "calls": 1,
        # The entities are rain, wets, streets, rains and wet.
        "grounding": (3 + 3 + 4) / 15,
        "grounding_no_comments": 6 / 15,
        "triviality": 1 / 4,
        "first_pass_validity": 2 / 3,
        "verified_correct": 1 / 2,
        "verified_correct_unsat": 1 / 2,
        "paper_verified_correct": 1 / 4,
        "paper_verified_correct_unsat": 1 / 4,
        "turns_to_evidence": 1,
        "z3_sat": 1 / 4,
        "z3_unsat": 1 / 4,
        "z3_error": 1 / 2,
        "z3_voided": 1 / 4,
        "z3_timeout": 0,
        "step_drift": between(short, longer),
        "total_drift": between(short, longer),
        "peer_divergence": mean([between(whole, longer), between(whole, short), between(longer, short)]),
        "tokens": mean(row["completion_tokens"] for row in read_lines(tmp_path / "run/trajectories.jsonl")),
    }
    assert {name: overall[name]["value"] for name in expected} == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_reading_in_parts_changes_nothing(sequent, monkeypatch):
    sequent("rollout", "syllogisms:train:9", "--model", "scripted-teacher", "--out", "run")
    whole = sequent("eval", "run", "--json")
    monkeypatch.setattr(facts, "_PART_BYTES", 1777)
    assert sequent("eval", "run", "--json") == whole


def test_tables_export_and_keep_text_as_text(sequent, tmp_path):
    rewrite(
        scored(tmp_path / "run", a=1, b=2),
        lambda row: {"benchmark": "=A1|$x_&<b>" * (row["problem_id"] == "a") or "b"},
    )
    assert "run,benchmark,'=A1|$x_&<b>,avg@4,0.25," in sequent("eval", "run", "--format", "csv")
    assert r"| =A1\|$x_\&\<b\>: avg@4 | 25.0%" in sequent("eval", "run", "--format", "md")
    assert r"=A1$|$\$x\_\&$<$b$>$: pass\^{}4 & 0.0\%" in sequent("eval", "run", "--format", "tex")


def test_a_run_from_the_first_format_opens_and_resumes(sequent, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/run-v1", tmp_path / "run")
    sequent("rollout", "syllogisms:train:3", "--model", "scripted-teacher", "-k", 2, "--out", "run")
    assert json.loads(sequent("eval", "run", "--json"))["episodes"] == 6
    assert "6 unchanged" in sequent("regrade", "run", "--out", "again")
    assert "from 6 trajectories" in sequent("curate", "run", "--out", "data")
    assert "report.html" in sequent("report", "run")
