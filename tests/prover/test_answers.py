import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_prover.answers.check import is_correct, stated_answer
from sequent_prover.problems.problem import AnswerKind, Problem

GRID = {"House 1": {"Name": "Ann", "Food": "stir fry"}, "House 2": {"Name": "Bo", "Food": "soup"}}
TABLE = "| House | Name | Food |\n|---|---|---|\n| 2 | Bo | soup |\n| 1 | Ann | stir fry |"


def problem(kind, answer, options=()):
    return Problem(question="?", answer=answer, kind=AnswerKind(kind), options=options)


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
]


@pytest.mark.parametrize(("problem", "right", "wrong"), CASES)
def test_answers_are_compared_by_kind(problem, right, wrong):
    assert [answer for answer in right if not is_correct(problem, answer)] == []
    assert [answer for answer in wrong if is_correct(problem, answer)] == []


@given(st.fractions(max_denominator=99), st.fractions(max_denominator=99))
def test_fractions_are_right_exactly_when_equal(gold, given):
    assert is_correct(problem("number", str(gold)), f"{2 * gold.numerator}/{2 * gold.denominator}")
    assert is_correct(problem("number", str(gold)), str(given)) == (gold == given)


@given(st.sampled_from(CASES), st.text() | st.text('{}[]|":,1a\\ \n'))
def test_any_text_gets_a_grade(case, text):
    assert is_correct(case[0], stated_answer(case[0], text) or text) in (True, False)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("It may be true.\nThe answer is False.", "False"),
        ("Answer: True. Wait, the answer is \\boxed{Uncertain}", "Uncertain"),
        ("So it follows.\n\n**True**", "True"),
        ("Is it True, False or Uncertain?", None),
        ("If the premise is true we go on", None),
    ],
)
def test_the_answer_that_a_last_turn_states(text, answer):
    assert stated_answer(problem("label", "True"), text) == answer
