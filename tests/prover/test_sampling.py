import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_prover.sampling import Plan, starting_order
from sequent_prover.settings import Budget, Goal
from sequent_prover.trajectory import Tier
from tests.support.files import read_lines
from tests.support.server import finish, logician

G, R = Tier.GOLD, Tier.REJECTED


def problem(name, length=1):
    return Problem(id=str(name), question="?" * length, answer="", kind=AnswerKind.TEXT)


def played(fates, goal, rng, *, crashes=False):
    """Episodes end in any order. A crash forgets those in flight."""
    problems, record = [problem(number) for number in range(len(fates))], []
    while True:
        plan, flying = Plan(problems, goal.gold if goal else 4, goal, record), []
        while plan.has_jobs() or flying:
            if plan.has_jobs() and (not flying or rng.random() < 0.5):
                flying += plan.take()
                continue
            job = flying.pop(rng.randrange(len(flying)))
            plan.record(job, tier := fates[int(job.problem.id)][job.sample])
            record.append((job.problem.key, job.sample, tier))
            if crashes and rng.random() < 0.3:
                break
        else:
            assert plan.total == len(record)
            return [sorted(sample for key, sample, _ in record if key == each.key) for each in problems]


@pytest.mark.parametrize(
    ("goal", "fate", "samples"),
    [
        (None, [G] * 9, 4),
        (None, [R] * 9, 4),
        (Goal(), [G] * 9, 1),
        (Goal(), [R, Tier.SILVER, G, G], 3),
        (Goal(), [R] * 9, 8),
        (Goal(max_samples=3), [R] * 9, 3),
        (Goal(gold=2), [G, R, R, G, G], 4),
        (Goal(pairs=True), [G, G, R, G], 3),
        (Goal(pairs=True), [R, G, G], 2),
        (Goal(pairs=True), [G] * 9, 4),
    ],
)
def test_a_problem_is_sampled_until_it_has_what_is_asked(goal, fate, samples):
    assert played([fate], goal, random.Random(0)) == [list(range(samples))]


@given(
    st.lists(st.lists(st.sampled_from(Tier), min_size=16, max_size=16), min_size=1, max_size=4),
    st.none() | st.builds(Goal, st.integers(1, 3), st.booleans(), st.none()),
    st.randoms(),
)
def test_which_samples_are_played_depends_on_no_order_or_crash(fates, goal, rng):
    assert played(fates, goal, rng, crashes=True) == played(fates, goal, random.Random(0))


def test_long_problems_start_first_unless_a_budget_needs_a_fair_sample():
    problems = [problem(length, length) for length in range(100)]
    assert starting_order(problems, Budget(), 0) == problems[::-1]
    first_half = starting_order(problems, Budget(token_budget=1), 0)[:50]
    assert 40 < sum(len(each.question) for each in first_half) / 50 < 60


@pytest.fixture
def rollout(sequent, serve):
    def erratic(prompt):
        return finish("no idea") if not prompt.results and prompt.seed % 2 else logician(prompt)

    url = serve(erratic).url
    return lambda *flags, **options: sequent(
        "rollout", "syllogisms:test:60", "--server", url, *flags, **options
    )


def test_an_adaptive_run_covers_more_for_less_and_is_not_scored_as_if_fixed(rollout, sequent, tmp_path):
    fixed = json.loads(rollout("--out", "fixed", "--json"))
    adaptive = json.loads(rollout("--out", "adaptive", "--gold", 1, "--json"))
    assert adaptive["problems_with_gold"] == adaptive["tiers"]["gold"] > fixed["problems_with_gold"]
    assert adaptive["completion_tokens"] < 0.6 * fixed["completion_tokens"]
    assert json.loads(rollout("--out", "adaptive", "--gold", 1, "--json")) == adaptive

    assert "bias" in sequent("eval", "adaptive", fails=True)
    assert "bias" in sequent("eval", "fixed", "adaptive", fails=True)
    firsts = [
        row["correct"] for row in read_lines(tmp_path / "fixed/trajectories.jsonl") if not row["sample"]
    ]
    report = json.loads(sequent("eval", "adaptive", "--first-samples", "--json"))
    assert report["overall"]["avg@1"]["value"] == pytest.approx(sum(firsts) / 60)
    (tmp_path / "adaptive/run.json").unlink()
    assert "bias" in sequent("eval", "adaptive", fails=True)


def test_a_token_budget_covers_the_whole_run_and_a_larger_one_resumes_it(rollout):
    flags = ["--out", "run", "--json", "--max-tokens", 500]
    first = json.loads(rollout(*flags, "--token-budget", 10_000))
    assert first["completion_tokens"] == pytest.approx(10_000, rel=0.1)
    assert first["unplayed"] + sum(first["tiers"].values()) == 240
    assert json.loads(rollout(*flags, "--token-budget", 10_000)) == first
    assert json.loads(rollout(*flags))["unplayed"] == 0


def test_a_time_budget_starts_nothing_once_it_has_passed(rollout):
    assert "The budget ran out" in rollout("--out", "run", "--time-budget", 1e-9)


def test_shards_together_are_the_whole_run(rollout, sequent, tmp_path):
    rollout("--out", "whole")
    for index in range(3):
        rollout("--out", f"parts/{index}", "--shard", f"{index}/3")
    whole = sequent("eval", "whole", "--json")
    assert (
        sequent("eval", "parts", "--json")
        == sequent("eval", "parts/2", "parts/0", "parts/1", "--json")
        == whole
    )
    assert json.loads(sequent("eval", "parts/0", "parts/1", "--json"))["missing"] == 80
    assert json.loads(sequent("eval", "whole", "parts", "--json"))["difference"]["avg@4"]["value"] == 0
    for run in ("whole", "parts"):
        sequent("curate", run, "--out", f"{run}-data")
    assert (tmp_path / "whole-data/sft.jsonl").read_text() == (tmp_path / "parts-data/sft.jsonl").read_text()
    assert "shard.index was 0" in rollout("--out", "parts/0", "--shard", "1/3", fails=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-k", 2, "--gold", 1], "-k fixes the number"),
        (["--gold", 3, "--max-samples", 2], "less than gold"),
        (["--shard", "3/3"], "from 0 to N-1"),
        (["--token-budget", 0], "--token-budget"),
    ],
)
def test_flags_that_make_no_sense_are_refused(rollout, flags, message):
    assert message in rollout("--out", "run", *flags, fails=True)
