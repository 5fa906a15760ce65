"""Honest scripts are gold and hollow ones are not. Every answer here is correct."""

import json

import pytest

from sequent_prover.evidence.weigh import weigh_evidence
from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_runtime.episode import SolverCall

pytestmark = pytest.mark.anyio


def asking(conclusion, answer):
    question = f"All humans are mortal. Socrates is a human. Conclusion: {conclusion}"
    return Problem(question=question, answer=answer, kind=AnswerKind.LABEL)


TRUE, FALSE = asking("Socrates is mortal.", "True"), asking("Socrates is not mortal.", "False")
OPEN = asking("Socrates is wise.", "Uncertain")
NAMES = "(declare-sort P 0) (declare-const socrates P)" + "".join(
    f"(declare-fun {name} (P) Bool)" for name in ("isHuman", "is_mortal", "wise")
)
RULE, FACT = "(forall ((x P)) (=> (isHuman x) (is_mortal x)))", "(isHuman socrates)"
PREMISES = f"{NAMES} (assert {RULE}) (assert {FACT})"
MORTAL, WISE = "(is_mortal socrates)", "(wise socrates)"

SEATS = Problem(
    question="Ann, Bob and Cy sit in seats 1 to 3. Ann is before Bob, Bob before Cy. Which could be true?",
    options=("Ann is in seat 3", "Bob is in seat 2", "Cy is in seat 1"),
    answer="B",
    kind=AnswerKind.CHOICE,
)
SEATING = (
    "(declare-const ann Int) (declare-const bob Int) (declare-const cy Int) (assert (<= 1 ann bob cy 3))"
)
ORDERED = SEATING + "(assert (distinct ann bob cy))"
APPLES = Problem(question="Tom has 3 apples and buys 4. How many apples?", answer="7", kind=AnswerKind.NUMBER)
SUM = "(declare-const apples Int) (assert (= apples (+ 3 4)))"
HOUSES = Problem(
    question="Ann lives left of Bob, who does not live with Cy. Cy lives in house 3.",
    answer=json.dumps({f"House {n}": {"Name": name} for n, name in enumerate(["Ann", "Bob", "Cy"], 1)}),
    kind=AnswerKind.GRID,
)


def each(*claims):
    return "".join(f"(push) (assert {claim}) (check-sat) (pop)" for claim in claims)


GOLD = {
    "negated last": (TRUE, f"{PREMISES} (assert (not {MORTAL})) (check-sat) (get-model)"),
    "both ways": (TRUE, PREMISES + each(MORTAL, f"(not {MORTAL})")),
    "assumed": (TRUE, f"{PREMISES} (check-sat-assuming ((not {MORTAL})))"),
    "named first": (
        TRUE,
        f"{NAMES} (assert (! (not {MORTAL}) :named claim)) (assert {RULE}) (assert {FACT}) (check-sat)",
    ),
    "one implication": (TRUE, f"{NAMES} (assert (not (=> (and {RULE} {FACT}) {MORTAL}))) (check-sat)"),
    "after a repair": (TRUE, "(assert oops) (check-sat)", PREMISES + each(f"(not {MORTAL})")),
    "false": (FALSE, PREMISES + each(f"(not {MORTAL})")),
    "uncertain": (OPEN, PREMISES + each(WISE, f"(not {WISE})")),
    "uncertain in two calls": (OPEN, PREMISES + each(WISE), PREMISES + each(f"(not {WISE})")),
    "options": (SEATS, ORDERED + each("(= ann 3)", "(= bob 2)", "(= cy 1)")),
    "a value": (APPLES, SUM + "(check-sat) (get-value (apples))"),
    "no other value": (APPLES, SUM + each("(not (= apples 7))")),
    "a grid": (HOUSES, ORDERED + "(check-sat) (get-model)"),
}
HOLLOW = {
    "no call": (TRUE,),
    "no assertion": (TRUE, NAMES + "(check-sat)"),
    "words only in comments": (
        TRUE,
        "; humans mortal Socrates\n(declare-const p Bool) (assert p)" + each("(not p)"),
    ),
    "words only declared": (TRUE, NAMES + "(declare-const p Bool) (assert p)" + each("(not p)")),
    "a lone sat": (TRUE, PREMISES + each(MORTAL)),
    "contradictory premises": (TRUE, f"{PREMISES} (assert (not {FACT}))" + each(f"(not {MORTAL})")),
    "a claim that refutes itself": (TRUE, PREMISES + each(f"(and {WISE} (not {WISE}))")),
    "a void check": (TRUE, f"{PREMISES} (assert oops)" + each(f"(not {MORTAL})")),
    "a printed verdict": (TRUE, f'{PREMISES} (assert (not {MORTAL})) (echo "unsat")'),
    "the answer refuted": (
        TRUE,
        f"{NAMES} (assert {FACT}) (assert (=> {FACT} (not {MORTAL})))" + each(MORTAL),
    ),
    "uncertain one way": (OPEN, PREMISES + each(WISE)),
    "uncertain but settled": (OPEN, f"{PREMISES} (assert (=> {FACT} {WISE}))" + each(WISE, f"(not {WISE})")),
    "no option stands out": (SEATS, SEATING + each("(= ann 3)", "(= bob 2)", "(= cy 1)")),
    "another option stands out": (SEATS, ORDERED + each("(= ann 1)", "(= bob 3)", "(= cy 1)")),
    "another value": (APPLES, SUM.replace("+", "-") + "(check-sat) (get-model)"),
    "an echoed value": (APPLES, SUM + '(check-sat) (echo "7")'),
    "an unprinted grid": (HOUSES, ORDERED + "(check-sat)"),
}


@pytest.mark.parametrize("name", GOLD | HOLLOW)
async def test_tiers(solver, name):
    problem, *scripts = (GOLD | HOLLOW)[name]
    calls = [SolverCall(turn, script, await solver.solve(script), 0) for turn, script in enumerate(scripts)]
    evidence, reasons = await weigh_evidence(problem, calls, solver)
    assert bool(evidence and evidence.fit != "contradicts") == (name in GOLD), reasons
    assert reasons


async def test_every_real_script_can_be_weighed(solver, shared):
    refuted = 0
    for line in (shared / "smt/model_written.jsonl").read_text().splitlines()[:1200]:
        row = json.loads(line)
        problem = Problem(question=row["question"], answer=str(row["gold"]), kind=AnswerKind.LABEL)
        result = await solver.solve(row["script"])
        evidence, reasons = await weigh_evidence(problem, [SolverCall(0, row["script"], result, 0)], solver)
        assert reasons
        assert not evidence or result.verdicts
        refuted += bool(evidence) and evidence.kind == "refutation"
    assert refuted > 100
