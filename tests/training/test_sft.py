import json

import pytest

from sequent_runtime.models.hub import load_template
from sequent_training.examples import read_examples
from sequent_training.settings import SftSettings
from tests.support.files import write_lines


def trace(output):
    call = {"id": "c", "function": {"name": "z3_solve", "arguments": {"smt_code": "(check-sat)"}}}
    messages = [
        {"role": "user", "content": "Is it so?"},
        {"role": "assistant", "content": "", "reasoning_content": "Let me see.", "tool_calls": [call]},
        {"role": "tool", "content": output, "tool_call_id": "c"},
        {"role": "assistant", "content": "It is."},
    ]
    return {"messages": messages}


@pytest.fixture
def data(tmp_path):
    """The second trace's last turn lies past the 1,024 tokens at which TRL cuts by default."""
    return write_lines(tmp_path / "sft.jsonl", [trace("sat"), trace("sat " * 1200)])


def test_the_loss_is_that_of_the_models_own_tokens_to_the_end_of_each_trace(
    data, tiny_model, tmp_path, monkeypatch
):
    import torch

    from sequent_runtime.models.embedded import load_network
    from sequent_training import sft

    monkeypatch.setattr(sft, "fast_bf16", lambda: False)
    template = load_template(str(tiny_model))
    examples = read_examples(data, template)
    network, losses = load_network(str(tiny_model), torch.float32), []
    for example in examples:
        ids, mask = torch.tensor(example.ids), torch.tensor(list(example.mask), dtype=torch.bool)
        own = template.vocabulary.decode(ids[mask].tolist())
        assert own.endswith("</tool_call><|im_end|>It is.<|im_end|>")
        logits = network(ids[None]).logits[0, :-1]
        losses += torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none")[mask[1:]].tolist()

    for batch_size, accumulation in ((2, 1), (1, 2)):
        settings = SftSettings(epochs=1, batch_size=batch_size, accumulation=accumulation)
        result = sft.train_sft(str(tiny_model), template, examples, settings, tmp_path / "out")
        assert result.trained_tokens == len(losses)
        assert result.losses == [pytest.approx(sum(losses) / len(losses), abs=1e-4)]


def test_a_long_trace_stops_training_unless_it_is_dropped_by_choice(sequent, data, tiny_model, tmp_path):
    command = ["train", "sft", data, "--model", tiny_model, "--out", "out", "--max-length", 500]
    assert "1 of 2 traces are longer than 500 tokens" in sequent(*command, fails=True)
    assert not (tmp_path / "out").exists()
    sequent(*command, "--drop-overlong")
    assert json.loads((tmp_path / "out/result.json").read_text())["traces"] == 1
    assert load_template("out").fingerprint == load_template(str(tiny_model)).fingerprint


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no rows"), ('{"messages": []}', "row 1: there is no assistant turn"), ('{"messa', "line 1")],
)
def test_bad_data_is_named(sequent, data, tiny_model, content, message):
    data.write_text(content)
    assert message in sequent("train", "sft", data, "--model", tiny_model, "--out", "out", fails=True)
