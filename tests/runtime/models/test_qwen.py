import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_runtime.messages import Function
from sequent_runtime.models.qwen import read_turn
from sequent_runtime.tools import Finish, Mistake, Solve, Toolbox

JSON_CALL = '<tool_call>\n{"name": "z3_solve", "arguments": {"smt_code": "(check-sat)"}}\n</tool_call>'
XML_CALL = (
    "<tool_call>\n<function=z3_solve>\n<parameter=smt_code>\n(check-sat)\n</parameter>\n"
    "</function>\n</tool_call>"
)


def actions(text, **options):
    return [Toolbox().read(call.function) for call in read_turn(text, 0, **options).tool_calls]


@pytest.mark.parametrize("call", [JSON_CALL, XML_CALL, JSON_CALL.replace("z3_", "z3-")])
def test_reasoning_text_and_calls_are_told_apart(call):
    text = f"<think>\nWhy.\n</think>\n\nLet me see.\n{call}\n{call}"
    message = read_turn(text, 0)
    assert (message.reasoning_content, message.content) == ("Why.", "Let me see.")
    assert actions(text) == [Solve("(check-sat)")] * 2
    assert len({call.id for call in message.tool_calls}) == 2


@pytest.mark.parametrize("call", [JSON_CALL, XML_CALL])
def test_no_beginning_of_a_call_is_an_action_or_an_answer(call):
    for length in range(len("<tool_call>"), len(call)):
        assert [type(action) for action in actions(call[:length])] == [Mistake]
        assert read_turn(call[:length], 0).content == ""


def test_a_call_inside_closed_reasoning_is_only_a_thought():
    assert actions(f"<think>I could write {JSON_CALL}</think>No.") == []


def test_reasoning_that_the_prompt_opened_may_run_into_a_call():
    assert read_turn(f"Why.\n{XML_CALL}", 0, thinking=True).reasoning_content == "Why."
    assert actions(f"Why.\n{XML_CALL}", thinking=True) == [Solve("(check-sat)")]
    assert read_turn("The answer is 4", 0, thinking=True).content == ""


@given(st.text(min_size=1).filter(str.strip) | st.sampled_from(["</tool_call>", "<tool_call>", '"}}']))
def test_any_script_survives_a_json_call(script):
    call = json.dumps({"name": "z3_solve", "arguments": {"smt_code": script}})
    assert actions(f"<tool_call>{call}</tool_call>") == [Solve(script)]


@pytest.mark.parametrize(
    ("name", "arguments", "action"),
    [
        ("finish", {"answer": " True "}, Finish("True")),
        ("finish", {"answer": 0}, Finish("0")),
        ("finish", {"answer": False}, Finish("false")),
        ("finish", {"answer": {"House 1": {"Pet": "cat"}}}, Finish('{"House 1":{"Pet":"cat"}}')),
        ("finish", {}, Mistake),
        ("finish", {"answer": ""}, Mistake),
        ("z3_solve", {"smt_code": 3}, Mistake),
        ("python", {}, Mistake),
    ],
)
def test_arguments(name, arguments, action):
    found = Toolbox().read(Function(name, arguments))
    assert isinstance(found, Mistake) if action is Mistake else found == action
