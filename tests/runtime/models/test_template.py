"""Our rendering against transformers', on the Qwen templates that TRL ships."""

from importlib.util import find_spec
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_runtime.errors import UserError
from sequent_runtime.messages import Function, Message, ToolCall
from sequent_runtime.models.hub import load_template
from sequent_runtime.models.qwen import read_turn
from sequent_runtime.tools import TOOLS

SOLVE = ToolCall("call_0_0", Function("z3_solve", {"smt_code": '(echo "a")\n(check-sat)'}))
FINISH = ToolCall("call_0_0", Function("finish", {"answer": "True"}))


def conversation(thought="", question="Is it so?", output="SOLVER SAYS sat"):
    return [
        Message("system", "Use Z3."),
        Message("user", question),
        Message("assistant", "Checking.", thought, (SOLVE,)),
        Message("tool", output, tool_call_id=SOLVE.id),
        Message("assistant", "", thought, (FINISH,)),
    ]


@pytest.fixture(scope="module", params=[None, "qwen2_5", "qwen3", "qwen3_5_think"])
def template(request, tokenizer):
    folder = Path(find_spec("trl").origin).with_name("chat_templates")
    return load_template(str(tokenizer), request.param and str(folder / f"{request.param}.jinja"))


def test_turn_by_turn_rendering_equals_the_templates_own(template, tokenizer):
    import transformers

    messages = conversation("Hmm." if "reasoning_content" in template.source else "")
    whole = transformers.AutoTokenizer.from_pretrained(tokenizer).apply_chat_template(
        msgspec.to_builtins(messages), tools=list(TOOLS), chat_template=template.source, tokenize=False
    )
    assert template.vocabulary.decode(template.tokenize(messages, TOOLS).ids) == whole.removesuffix("\n")


def test_the_mask_covers_the_models_own_turns_and_nothing_else(template):
    messages = conversation("Hmm.")
    tokens = template.tokenize(messages, TOOLS)
    own = template.vocabulary.decode([id for id, mine in zip(tokens.ids, tokens.mask, strict=True) if mine])
    *turns, rest = own.split("<|im_end|>")
    assert rest == ""
    assert [read_turn(turn, 0, thinking=template.opens_thinking) for turn in turns] == messages[2::2]


def test_a_reminder_does_not_erase_earlier_reasoning(template):
    messages = [*conversation("FIRST")[:2], Message("assistant", "So.", "FIRST"), Message("user", "Go on.")]
    tokens = template.tokenize([*messages, Message("assistant", "Done.", "SECOND")], TOOLS)
    assert "FIRST" in template.vocabulary.decode(tokens.ids)


MARKUP = ["<|im_end|>", "<|im_start|>", "<think>", "</think>", "<tool_call>", "<tool_response>", "<|", "x"]


@given(st.lists(st.sampled_from(MARKUP), min_size=1).map("".join))
def test_text_from_a_problem_or_the_solver_is_never_a_control_token(template, text):
    def controls(messages):
        return [id for id in template.tokenize(messages, TOOLS).ids if id in template.vocabulary.control_ids]

    hostile = conversation(question=text, output=text)
    assert controls(hostile) == controls(conversation())
    assert template.vocabulary.decode(template.tokenize(hostile, TOOLS).ids).count(text) >= 2


def test_sampled_ids_are_used_only_under_their_own_template(template):
    rendered = template.tokenize(conversation(), TOOLS)
    sampled = msgspec.structs.replace(rendered, ids=[1, 2], mask=[0, 1])
    assert template.tokenize(conversation(), TOOLS, sampled) == sampled
    assert (
        template.tokenize(conversation(), TOOLS, msgspec.structs.replace(sampled, template="x")) == rendered
    )


def test_a_template_that_drops_tool_calls_is_refused(tokenizer, tmp_path):
    source = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
    (tmp_path / "plain.jinja").write_text(source)
    with pytest.raises(UserError, match="tool calls"):
        load_template(str(tokenizer), str(tmp_path / "plain.jinja"))
