import pytest

from sequent_runtime import SolverPool
from sequent_runtime.solver.context import MAX_OUTPUT_BYTES
from sequent_runtime.solver.limits import MAX_SCRIPT_BYTES
from sequent_runtime.solver.reader import MAX_DEPTH
from tests.support.smt import ENDLESS, GREEDY, SAT, SQUARINGS, pigeons

pytestmark = pytest.mark.anyio

RAISE_LIMITS = "(set-option :timeout 0) (set-option :rlimit 0) (set-option :memory_max_size 99999)"


@pytest.mark.parametrize("script", [ENDLESS, SQUARINGS, RAISE_LIMITS + ENDLESS], ids=range(3))
async def test_a_timeout_fails_only_its_own_call(script):
    async with SolverPool(workers=1, timeout=0.3) as pool:
        results = [result.status async for result in pool.solve_all([SAT, script, SAT])]
    assert results == ["sat", "timeout", "sat"]


async def test_verdicts_before_a_timeout_are_kept():
    async with SolverPool(workers=1, timeout=0.3) as pool:
        result = await pool.solve("(check-sat)" + ENDLESS)
    assert (result.status, result.verdicts) == ("timeout", ["sat"])
    assert "the limit is 0.3 s" in result.output


async def test_the_time_limit_is_for_each_call_and_not_for_the_worker_or_the_queue():
    async with SolverPool(workers=1, timeout=1, reference=True) as pool:
        assert {result.status async for result in pool.solve_all([pigeons(7)] * 150)} == {"unsat"}


@pytest.mark.parametrize("opening", ["", RAISE_LIMITS])
async def test_running_out_of_memory_fails_only_its_own_call(opening):
    async with SolverPool(workers=1, memory=64) as pool:
        results = [result.status async for result in pool.solve_all([SAT, opening + GREEDY, SAT])]
    assert results == ["sat", "memory", "sat"]


async def test_a_step_budget_repeats_and_cannot_be_raised():
    scripts = [RAISE_LIMITS + pigeons(holes) for holes in (2, 3, 4, 5, 6, 7, 8, 14)]
    async with SolverPool(workers=2, rlimit=20_000) as pool:
        forward = [result.status async for result in pool.solve_all(scripts)]
        backward = [result.status async for result in pool.solve_all(reversed(scripts))]
    async with SolverPool(workers=1, rlimit=20_000, reference=True) as pool:
        assert [result.status async for result in pool.solve_all(scripts)] == forward == backward[::-1]
    assert (forward[0], forward[-1]) == ("unsat", "unknown")


async def test_a_budget_lasts_for_one_call(solver):
    assert (await solver.solve(pigeons(8), budget=1000)).status == "unknown"
    assert (await solver.solve(pigeons(8))).status == "unsat"


async def test_a_flood_is_cut_and_hides_no_verdict_or_error(solver):
    result = await solver.solve(f'(echo "{"x" * 5000}")' * 500 + SAT + "(assert y)")
    assert result.verdicts == ["sat"]
    assert "unknown constant y" in result.output
    assert len(result.output) < MAX_OUTPUT_BYTES + 2000


async def test_size_and_nesting_are_allowed_up_to_their_limits(solver):
    def nested(depth):
        return "(assert " + "(not " * depth + "true" + ")" * depth + ") (check-sat)"

    assert (await solver.solve(SAT.ljust(MAX_SCRIPT_BYTES))).status == "sat"
    assert (await solver.solve(nested(MAX_DEPTH - 2))).status == "sat"
    for script in (SAT.ljust(MAX_SCRIPT_BYTES + 1), nested(MAX_DEPTH)):
        result = await solver.solve(script)
        assert result.status == "error"
        assert "limit" in result.output


@pytest.mark.parametrize("limits", [{"timeout": 0}, {"memory": 1}, {"rlimit": -1}, {"workers": 0}])
def test_a_limit_that_nothing_could_meet_is_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        SolverPool(**limits)
