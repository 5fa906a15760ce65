"""The fast path, the reference path and the `z3` program agree, whatever ran before."""

import json
import random
from itertools import product

import pytest

from sequent_bench.solver.families import FAMILIES, generate
from sequent_runtime.solver.logics import is_open_ended
from tests.support.smt import SAT, UNSAT, z3_output, z3_verdicts

pytestmark = pytest.mark.anyio

# They share their names, so whatever one script leaves behind collides with the next.
DECLARATIONS = [
    "(declare-const a Int) (declare-const b Int) (declare-fun f (Int) Int)",
    "(declare-const a Real) (declare-const b Real) (define-fun f ((x Real)) Real (+ x 1))",
    "(declare-sort T 0) (declare-const a T) (declare-const b T) (declare-fun f (T) T)",
    "(declare-datatype T ((a) (b))) (declare-fun f (T) T)",
    "(declare-datatype T ((b) (c) (a))) (declare-fun f (T) T)",
    "(declare-datatypes () ((T a))) (declare-const b T) (declare-fun f (T) T)",
    "(declare-datatypes ((T 0)) (((a) (f (b T))))) (declare-const b T)",
    "(define-sort T () (_ BitVec 1)) (declare-const a T) (declare-const b T) (define-fun f ((x T)) T x)",
    "(declare-const a Int) (declare-const b Int) (define-fun-rec f ((x Int)) Int (ite (> x 0) 1 0))",
    "(declare-const a Int) (declare-const b Int) (define-fun-rec f ((x Int)) Int 7)",
    "(declare-const a String) (declare-const b String) (define-fun f ((x String)) String (str.++ x x))",
    "(declare-const a Bool) (define-const b Bool (not a)) (declare-fun f (Bool) Bool)",
]
OPENINGS = [
    "",
    "",
    "(set-logic ALL)",
    "(set-option :produce-unsat-cores true)",
    "(set-option :random-seed 3)",
]
LITTER = [
    "(pop 5)",
    "(push 3) (assert false)",
    "(assert false) (",
    "(set-option :produce-models false)",
    "(set-option :smt.mbqi false) (set-option :rlimit 1)",
    "(declare-datatypes ((T 0)) (((a (b Missing)))))",
    "(declare-datatype T ((a) (a)))",
    "(assert (! false :named n0))",
    "(reset) (assert false)",
    "(assert-soft false) (maximize a)",
    "(assert (let ((a true)) (forall ((b Int)) (and a (nothing b)))))",
]


def colliding_script(rng):
    terms = ["a", "b", "(f a)", "(f b)", "(f (f a))"]

    def fact():
        size = rng.choice([2, 2, 3])
        return f"({rng.choice(['=', 'distinct'])} {' '.join(rng.sample(terms, size))})"

    body = [
        rng.choice(
            [
                f"(assert {fact()})",
                f"(assert (! {fact()} :named n{index}))",
                f"(push) (assert {fact()}) (check-sat) (pop)",
                f"(push 2) (assert {fact()})",
                f"(check-sat-assuming ({fact()}))",
            ]
        )
        for index in range(rng.randint(1, 5))
    ]
    return "\n".join([rng.choice(OPENINGS), rng.choice(DECLARATIONS), *body, "(check-sat)"])


@pytest.mark.parametrize("seed", range(3))
async def test_sequences_of_colliding_scripts(solver, reference, seed):
    rng = random.Random(seed)
    for _ in range(120):
        if rng.random() < 0.4:
            await solver.solve(rng.choice(["", colliding_script(rng)]) + rng.choice(LITTER))
        script = colliding_script(rng)
        fast, plain = await solver.solve(script), await reference.solve(script)
        assert fast.verdicts == plain.verdicts, script
        if "error" not in (output := z3_output(script)):
            assert fast.verdicts == output.split(), script


@pytest.mark.parametrize("family", FAMILIES)
async def test_generated_families(solver, reference, family):
    for script in generate(family, 25, seed=99):
        fast, plain = await solver.solve(script), await reference.solve(script)
        assert fast.verdicts == plain.verdicts == z3_verdicts(script), script


@pytest.mark.parametrize(
    "script",
    [
        "(declare-const x Int) (assert (forall ((y Int)) (exists ((z Int)) (> z (+ x y))))) (check-sat)",
        "(declare-const x Real) (assert (= (* x x) 2)) (check-sat)",
        "(set-logic NRA) (assert (forall ((x Real)) (exists ((y Real)) (= (* y y y) x)))) (check-sat)",
        "(set-logic BV) (assert (forall ((x (_ BitVec 8))) (exists ((y (_ BitVec 8))) (= y (bvnot x)))))"
        "(check-sat)",
        "(set-logic HORN) (declare-fun p (Int) Bool) (assert (p 0))"
        "(assert (forall ((x Int)) (=> (p x) (p (+ x 1))))) (assert (forall ((x Int)) (=> (p x) (>= x 0))))"
        "(check-sat)",
        "(set-logic QF_LRA) (define-fun one () Real 1) (assert (= (/ one 2) 0.5)) (check-sat)",
        "(set-logic QF_UF) (declare-sort List 0) (declare-sort Set 0) (check-sat)",
    ],
)
async def test_scripts_that_need_the_whole_solver(solver, script):
    assert (await solver.solve(script)).output == z3_output(script) == "sat\n"


async def test_a_verdict_that_takes_luck_does_not_depend_on_earlier_scripts(solver, reference):
    """In a warm context, Z3 refutes this after some histories and gives up after others."""
    script = (
        "(assert (forall ((x Int)) (exists ((y Int)) (< (- x 0) y))))"
        "(assert (forall ((x Int)) (exists ((y Int)) (= (- (- y y) (+ y y)) (- (+ y x) y)))))"
        "(check-sat)"
    )
    script = "(set-logic UFLIA) (declare-fun f (Int) Int)" + script
    expected = await reference.solve(script)
    for earlier in generate("options", 8):
        await solver.solve("(set-logic UFLIA)" + earlier)
        assert await solver.solve(script) == expected


@pytest.mark.parametrize(
    ("text", "open_ended"),
    [
        *((text, True) for text in ("(forall ((p P) (n Int)) t)", "(exists ((s (Seq Int))) t)", "(^ x 2)")),
        *((text, True) for text in ("(* x y)", "(* 2 x y)", "(div 7 x)", "(* (+ x 1) (f y))")),
        *((text, False) for text in ("(forall ((p Person)) (> (age p) 1))", "(forall ((i Intern)) t)")),
        *((text, False) for text in ("(* 2 x)", "(* (f x) 0.5)", "(mod x 2)", "(/ 1 3)", "(re.* a)")),
    ],
)
def test_which_scripts_are_open_ended(text, open_ended):
    assert is_open_ended(text.encode()) is open_ended


CONTRADICTIONS = [
    "(declare-const x Int) (declare-const y Int) (assert (< 0 x y 2))",
    "(declare-const x Real) (declare-const y Real) (assert (< x y)) (assert (< y x))",
    "(declare-const x (_ BitVec 8)) (declare-const y (_ BitVec 8)) (assert (bvult x y)) (assert (bvult y x))",
    '(declare-const s String) (assert (str.prefixof "ab" s)) (assert (< (str.len s) 2))',
    "(declare-datatype C ((r))) (declare-fun f (Bool) C) (assert (distinct (f true) (f false)))",
    "(declare-fun p (Int) Bool) (assert (forall ((x Int)) (p x))) (assert (not (p 1)))",
]


@pytest.mark.parametrize(
    "logic", ["QF_UF", "QF_LIA", "QF_RDL", "QF_BV", "QF_AX", "QF_DT", "QF_FP", "AUFLIA", "UFLRA", "UF", "BV"]
)
async def test_a_script_outside_its_logic_gets_its_true_verdict(solver, reference, logic):
    for pool, contradiction in product((solver, reference), CONTRADICTIONS):
        script = f"(set-logic {logic}) {contradiction} (check-sat)"
        assert (await pool.solve(script)).status == "unsat", script


@pytest.mark.parametrize("logic", ["ALL", "QF_UF", "UFLIA", "AUFLIA", "QF_UFBV", "QF_SLIA"])
@pytest.mark.parametrize("sort", ["Int", "String", "Array", "BitVec", "Float32"])
async def test_a_script_may_name_a_sort_where_z3_lets_it(solver, logic, sort):
    script = (
        f'(set-logic {logic}) (declare-sort {sort} 0) (declare-const a {sort}) (echo "{sort}") (check-sat)'
    )
    output = z3_output(script)
    result = await solver.solve(script)
    assert result.status == "error" if "error" in output else result.output == output


@pytest.mark.parametrize("litter", LITTER)
async def test_nothing_is_left_for_the_next_script(solver, litter):
    await solver.solve(litter + SAT)
    assert (await solver.solve("(get-model)")).output.startswith("(error")
    assert (await solver.solve("(assert (> x 0)) (check-sat)")).status == "error"
    assert "(define-fun x () Int" in (await solver.solve(SAT + "(get-model)")).output
    assert (await solver.solve(UNSAT)).status == "unsat"


async def test_real_scripts_in_any_order(solver, reference, shared):
    rows = [json.loads(line) for line in (shared / "smt/model_written.jsonl").read_text().splitlines()]
    rows = [row for row in rows if row["z3_verdict"] != "timeout"]

    async def statuses(pool, ordered):
        results = [result.status async for result in pool.solve_all(row["script"] for row in ordered)]
        return {row["id"]: status for row, status in zip(ordered, results, strict=True)}

    expected = await statuses(reference, rows)
    for seed in range(3):
        assert await statuses(solver, random.Random(seed).sample(rows, len(rows))) == expected
    for row in rows:
        if row["z3_error_before_verdict"] or not row["z3_verdict"]:
            continue
        # Z3 reports an unknown command as `unsupported`, which is no error to it.
        assert expected[row["id"]] == row["z3_verdict"] or "unsupported" in z3_output(row["script"]), row[
            "id"
        ]
