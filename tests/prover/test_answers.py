import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_prover.answers.checker import open_checker
from sequent_prover.answers.rules import settle, stated_answer
from sequent_prover.problems.problem import AnswerKind, Problem

GRID = {"House 1": {"Name": "Ann", "Food": "stir fry"}, "House 2": {"Name": "Bo", "Food": "soup"}}
TABLE = "| House | Name | Food |\n|---|---|---|\n| 2 | Bo | soup |\n| 1 | Ann | stir fry |"


def problem(kind, answer, options=(), aliases=()):
    return Problem(question="?", answer=answer, kind=AnswerKind(kind), options=options, aliases=aliases)


CASES = [
    (
        problem("label", "True"),
        ["true", "**True**", "Yes.", "The answer is: TRUE", "True, because Z3 said unsat", "\\boxed{True}"],
        ["False", "not true", "True or False", "True. Or maybe false", "Uncertain", "untrue", ""],
    ),
    (problem("label", "Uncertain"), ["Unknown", "cannot be determined"], ["certain", "False"]),
    (
        problem("choice", "B", ("a cat", "a dog", "A")),
        ["B", "(b)", "B) a dog", "a dog", "Option B.", "The answer is (B)"],
        ["A", "B or C", "B) a cat", "A, B", "Both", "2"],
    ),
    (
        problem("number", "1200"),
        ["1200", "1,200", "$1200.00", "1.2e3", "x = 1200", "1200 apples", "\\frac{2400}{2}"],
        ["1201", "-1200", "1200 or 1300", "1200 thousand", "12,00", "1200/0", "1e999"],
    ),
    (problem("number", "1/3"), ["2/6", "0.333333"], ["0.33", "0.333334", "3"]),
    (
        problem("grid", json.dumps(GRID)),
        [
            json.dumps({"solution": GRID}),
            json.dumps(list(GRID.values())).replace("stir fry", "Stir_Fry"),
            f"```json\n{json.dumps(GRID)}\n```",
            TABLE,
        ],
        [
            json.dumps({"House 1": GRID["House 1"]}),
            json.dumps(list(GRID.values())[::-1]),
            json.dumps(GRID) + " or " + json.dumps(GRID).replace("Ann", "Cy"),
            TABLE.replace("soup", "stew"),
        ],
    ),
    (problem("text", "New York"), ["new  york.", '"New York"'], ["York", "not New York"]),
    (problem("text", "upper-left"), ["Upper left", "upper_left"], ["left", "upper-right"]),
    (problem("text", "a spirit", aliases=("demon",)), ["The spirit", "Demon"], ["spirit or demon"]),
    (problem("set", "football,apple"), ["the apple and the football"], ["apple", "apple or football"]),
    (problem("set", "nothing"), ["None."], ["apple"]),
    (problem("path", "s,w"), ["South, then west"], ["w,s", "s"]),
    (
        problem("roles", "Ann is a knight, Bo is a knave, and Cy is a knave."),
        [
            "Bo and Cy are knaves; Ann is a knight",
            "Knights: Ann. Knaves: Bo, Cy",
            '{"Ann": "knight", "Bo": "knave", "Cy": "knave"}',
        ],
        [
            "Ann is a knight",
            "Ann is not a knight, Bo is a knave, Cy is a knave",
            "Ann is a knight or knave. Bo and Cy are knaves",
        ],
    ),
]


@pytest.mark.anyio
@pytest.mark.parametrize(("problem", "right", "wrong"), CASES)
async def test_answers_are_compared_by_kind(problem, right, wrong):
    async with open_checker(1) as checker:
        assert [answer for answer in right if not await checker.check(problem, answer)] == []
        assert [answer for answer in wrong if await checker.check(problem, answer)] == []


@given(st.fractions(max_denominator=99), st.fractions(max_denominator=99))
def test_fractions_are_right_exactly_when_equal(gold, given):
    asked = problem("number", str(gold))
    assert settle(asked, str(gold), f"{2 * gold.numerator}/{2 * gold.denominator}")
    assert bool(settle(asked, str(gold), str(given))) == (gold == given)


@given(st.sampled_from(CASES), st.text() | st.text('{}[]|":,1a\\ \n'))
def test_any_text_gets_a_verdict_or_goes_to_the_sandbox(case, text):
    verdict = settle(case[0], case[0].answer, stated_answer(case[0], text) or text)
    assert verdict is None or verdict.decided_by


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("It may be true.\nThe answer is False.", "False"),
        ("Answer: True. Wait, the answer is \\boxed{Uncertain}", "Uncertain"),
        ("So it follows.\n\n**True**", "True"),
        ("Is it True, False or Uncertain?", None),
        ("So \\boxed{True} or \\boxed{False}", None),
        ("If the premise is true we go on", None),
    ],
)
def test_the_answer_that_a_last_turn_states(text, answer):
    assert stated_answer(problem("label", "True"), text) == answer
