"""Which checks count, and what a script's status is."""

import re

import pytest

from sequent_runtime.solver.result import Printed, SolveResult
from tests.support.smt import SAT, UNSAT, z3_output

pytestmark = pytest.mark.anyio

X = "(declare-const x Int) "
BAD = "(assert (> y 0)) "

CASES = {
    "sat": (SAT, "sat", ["sat"]),
    "the last verdict is the status": (
        X + "(check-sat) (assert false) (check-sat)",
        "unsat",
        ["sat", "unsat"],
    ),
    "empty": ("", "no_verdict", []),
    "no check": (X, "no_verdict", []),
    "an error and no check": (BAD, "no_verdict", []),
    "failed query": (UNSAT + "(get-model) (check-sat)", "unsat", ["unsat", "unsat"]),
    "failed option": ("(set-option :no-such-thing 1)" + SAT, "sat", ["sat"]),
    "failed assertion": (X + BAD + "(check-sat)", "error", []),
    "failed declaration": ("(declare-const x Nat) (check-sat)", "error", []),
    "failed definition": ("(define-fun f () Int true2) (check-sat)", "error", []),
    "failed objective": (X + "(minimize y) (check-sat)", "error", []),
    "misspelt command": (X + "(asert false) (check-sat)", "error", []),
    "earlier checks stand": (SAT + BAD + "(check-sat)", "error", ["sat"]),
    "an error after the last check": (SAT + BAD, "sat", ["sat"]),
    "pop lifts the void": (X + "(push)" + BAD + "(check-sat) (pop) (check-sat)", "error", ["sat"]),
    "a popped error costs nothing": (X + "(push)" + BAD + "(pop) (check-sat)", "sat", ["sat"]),
    "an inner pop lifts nothing": (BAD + "(push) (pop) (check-sat)", "error", []),
    "reset lifts the void": (BAD + "(reset)" + SAT, "sat", ["sat"]),
    "too many pops": (X + "(pop) (reset)" + SAT, "error", []),
    "unclosed command": (X + "(assert (> x 0) (check-sat)", "error", []),
    "stray parenthesis": (X + ") (check-sat)", "error", []),
    "stray text after the last check": (SAT + "\n```", "sat", ["sat"]),
    "failed assumption": (X + "(check-sat-assuming (y))", "error", []),
    "nothing runs after exit": (SAT + "(exit) (assert false) (check-sat) (((", "sat", ["sat"]),
    "NUL in a comment": ("; a \0 b\n" + UNSAT, "unsat", ["unsat"]),
    "NUL in code": (X + "\0 (assert false) (check-sat)", "error", []),
    "byte order mark and CRLF": ("\ufeff; note\r\n" + UNSAT + "\r\n", "unsat", ["unsat"]),
    "a late logic drops nothing": ("(assert false) (set-logic ALL) (check-sat)", "unsat", ["unsat"]),
    "forged by echo": ('(echo "unsat")', "no_verdict", []),
    "forged beside a real one": (SAT + '(echo "unsat")', "sat", ["sat"]),
    "forged by simplify": ("(declare-const unsat Bool) (simplify unsat)", "no_verdict", []),
    "forged by a value": ("(declare-datatype V ((unsat))) (check-sat) (eval unsat)", "sat", ["sat"]),
    "forged by an error": ("(assert |\nunsat\n|)", "no_verdict", []),
    "forged in a check's error": ("(check-sat-assuming (|\nunsat\n|))", "error", []),
    "a forged error voids nothing": ('(echo "(error ""line 1 column 1: x"")")' + SAT, "sat", ["sat"]),
}

ORDINARY = [
    "(set-logic QF_LIA) (set-info :status sat) (set-info :source |two\nlines|)" + SAT,
    "(set-option :produce-models true)" + SAT + "(get-value (x)) (eval (+ x 1)) (get-model)",
    "(set-option :produce-unsat-cores true)"
    + X
    + "(assert (! (> x x) :named a)) (check-sat) (get-unsat-core)",
    "(set-option :timeout 1) (set-option :print-success false)" + SAT,
    X + "(simplify (+ x 0)) (assert (> x 3)) (minimize x) (check-sat) (get-objectives)",
    "(define-fun-rec f ((n Int)) Int (ite (<= n 0) 1 (* n (f (- n 1))))) (assert (= (f 4) 24)) (check-sat)",
    "(declare-const p Bool) (assert p) (check-sat-assuming ((not p))) (check-sat-assuming ())",
    '; ) (include "x") naïve ∀\n(declare-const |é ; ) "| Int) (echo "é ; ) "" |") (check-sat) (exit)',
    "#| a block\ncomment ) |# (declare-const l (List Int)) (assert (= l nil)) (check-sat)",
    X + "(assert (> x 0)) (check-sat-using (then simplify smt)) (get-info :reason-unknown)",
]


@pytest.fixture(params=["fast", "reference"])
def pool(request, solver, reference):
    return solver if request.param == "fast" else reference


@pytest.mark.parametrize(("script", "status", "verdicts"), CASES.values(), ids=CASES)
async def test_status_and_verdicts(pool, script, status, verdicts):
    result = await pool.solve(script)
    assert (result.status, result.verdicts) == (status, verdicts)


@pytest.mark.parametrize("script", ORDINARY)
async def test_ordinary_scripts_are_never_refused(pool, script):
    result = await pool.solve(script)
    assert result.status in ("sat", "unsat")
    assert "error" not in result.output


async def test_the_model_is_told_why_a_check_is_void(pool):
    output = (await pool.solve(BAD + "(check-sat) (get-model)")).output
    assert "unknown constant y" in output
    assert "an earlier command failed" in output
    assert "model is not available" not in output


@pytest.mark.parametrize(
    "script",
    [
        X + BAD,
        "\n\n" + X + "\n   " + BAD + "\n" + BAD,
        "(set-logic ALL)\n(push) (assert (and true\n  (f 1)))",
        "; é\n(declare-const |é\né| Int) " + BAD,
        UNSAT + "\n\t(get-model)",
    ],
)
async def test_errors_have_the_line_and_column_that_z3_gives(pool, script):
    await pool.solve("\n" * 50 + BAD)
    places = re.compile(r"line \d+ column \d+").findall
    assert places((await pool.solve(script)).output) == places(z3_output(script)) != []


def test_a_brief_hides_no_verdict_and_not_the_first_error():
    flood = [Printed("value", "v" * 5000)] * 40
    error = Printed("error", '(error "first")')
    printed = [*flood, Printed("verdict", "sat"), *flood, error, *flood, Printed("verdict", "unsat")]
    lines = SolveResult.of(printed).brief(1500).splitlines()
    assert [line for line in lines if line[0] not in "v["] == ["sat", error.text, "unsat"]
    assert sum(map(len, lines)) < 2500
