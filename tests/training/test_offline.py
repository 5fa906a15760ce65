"""SFT and DPO, against log-probabilities that are worked out with plain transformers."""

import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
import transformers
import trl

from sequent_runtime.models.hub import load_template
from sequent_training.examples import DpoRow, read_examples
from tests.support.files import read_lines, write_lines
from tests.support.sharding import launch_sharded
from tests.support.waiting import wait_until


def trace(output, last="It is."):
    call = {"id": "c", "function": {"name": "z3_solve", "arguments": {"smt_code": "(check-sat)"}}}
    return [
        {"role": "user", "content": "Is it so?"},
        {"role": "assistant", "content": "", "reasoning_content": "Let me see.", "tool_calls": [call]},
        {"role": "tool", "content": output, "tool_call_id": "c"},
        {"role": "assistant", "content": last},
    ]


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The second trace's last turn lies past the 1,024 tokens at which TRL cuts by default."""
    monkeypatch.setattr("sequent_training.harness.fast_bf16", lambda: False)
    outputs = ["sat", "sat " * 1200]
    write_lines(tmp_path / "sft.jsonl", [{"messages": trace(output)} for output in outputs])
    pairs = [
        {"prompt": trace("")[:1], "chosen": trace(output)[1:], "rejected": trace("unsat", "No, no.")[1:]}
        for output in outputs
    ]
    write_lines(tmp_path / "dpo.jsonl", pairs)
    return tmp_path


def own_log_probs(folder, trace):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids, mask = torch.tensor(trace.ids), torch.tensor(list(trace.mask), dtype=torch.bool)
    with torch.no_grad():
        return -torch.nn.functional.cross_entropy(
            network(ids[None]).logits[0, :-1], ids[1:], reduction="none"
        )[mask[1:]]


@pytest.fixture(params=["llama", "qwen3_5_text"])
def student(request, tiny_model, tmp_path):
    """One whose traces are packed, and one with linear attention, whose traces go one by one."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    shape = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    }
    if request.param != "llama":
        shape |= {"head_dim": 32, "layer_types": ["linear_attention", "full_attention"]}
        shape |= {
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 2,
        }
    # Large weights, so that any attention across traces would show.
    config = transformers.AutoConfig.for_model(
        request.param, vocab_size=len(tokenizer), initializer_range=0.5, **shape
    )
    transformers.set_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "student")
    tokenizer.save_pretrained(tmp_path / "student")
    return tmp_path / "student"


def test_the_loss_is_that_of_the_models_own_tokens_to_the_end_of_each_trace(sequent, data, student):
    traces = [example.traces[0] for example in read_examples(data / "sft.jsonl", load_template(str(student)))]
    by_hand = torch.cat([own_log_probs(student, each) for each in traces])
    for size, flag in ((2, "--activation-checkpointing"), (1, "--no-activation-checkpointing")):
        sequent(
            "train", "sft", data, "--model", student, "--out", size, "--epochs", 1, "--batch-size", size, flag
        )
        result = json.loads((data / f"{size}/result.json").read_text())
        assert result["trained_tokens"] == len(by_hand)
        assert result["losses"] == [pytest.approx(-by_hand.mean().item(), abs=1e-3)]


def test_dpo_counts_no_solver_output_on_either_side(sequent, data, student):
    pairs = read_examples(data / "dpo.jsonl", load_template(str(student)), DpoRow)
    flags = ["--batch-size", 2, "--epochs", 4, "--learning-rate", 1e-3, "--warmup", 0]
    sequent("train", "dpo", data, "--model", student, "--out", "out", *flags)
    first, *_, last = read_lines(data / "out/log.jsonl")
    for index, side in enumerate(("chosen", "rejected")):
        by_hand = sum(own_log_probs(student, pair.traces[index]).sum().item() for pair in pairs) / 2
        assert first[f"logps/{side}"] == pytest.approx(by_hand, abs=0.01)
    assert first["loss"] == pytest.approx(math.log(2), abs=1e-3)
    assert last["rewards/margins"] > 0.1


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "qwen3_5_think"])
def test_a_teachers_trace_is_rendered_for_the_student_with_its_reasoning(data, tiny_model, name):
    template = load_template(str(tiny_model), str(Path(trl.__file__).parent / f"chat_templates/{name}.jinja"))
    foreign = {"ids": [1, 2], "mask": [0, 1], "template": "the teacher's"}
    (example,) = read_examples(
        write_lines(data / "one.jsonl", [{"messages": trace("OUTPUT"), "sampled": foreign}]), template
    )
    ids, mask = example.traces[0]
    own, given = (
        template.vocabulary.decode([token for token, bit in zip(ids, mask, strict=True) if bit == side])
        for side in (1, 0)
    )
    assert "Let me see." in own and "(check-sat)" in own and own.endswith("It is.<|im_end|>")
    assert "OUTPUT" in given and "OUTPUT" not in own and "<|im_start|>" not in own


def test_lora_is_merged_into_a_plain_model_with_a_card_and_logs(sequent, data, tiny_model):
    flags = [
        "--lora-rank",
        4,
        "--learning-rate",
        0.03,
        "--epochs",
        8,
        "--schedule",
        "constant",
        "--report-to",
        "tensorboard",
    ]
    sequent("train", "sft", data, "--model", tiny_model, "--out", "out", *flags)
    losses = [row["loss"] for row in read_lines(data / "out/log.jsonl")]
    traces = [example.traces[0] for example in read_examples(data / "sft.jsonl", load_template("out"))]
    merged = -torch.cat([own_log_probs(data / "out", each) for each in traces]).mean()
    assert merged < losses[-1] + 0.05 < losses[0] - 0.15
    assert '"lora_rank":4' in (data / "out/README.md").read_text()
    assert list(data.glob("out/tensorboard/events*")) and not list(data.glob("out/[aw][do]*"))
    assert "step 8/8" in sequent("watch", "out")


def test_a_long_trace_stops_training_unless_it_is_dropped_by_choice(sequent, data, tiny_model):
    command = ["train", "sft", data, "--model", tiny_model, "--out", "out", "--max-length", 500]
    assert "1 of 2 traces are longer than 500 tokens" in sequent(*command, fails=True)
    assert not (data / "out").exists()
    sequent(*command, "--drop-overlong")
    result = json.loads((data / "out/result.json").read_text())
    assert (result["traces"], result["dropped_as_too_long"]) == (1, 1)
    assert load_template("out").fingerprint == load_template(str(tiny_model)).fingerprint


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no rows"), ('{"messages": []}', "row 1: there is no assistant turn"), ('{"messa', "line 1")],
)
def test_bad_data_is_named(sequent, data, tiny_model, content, message):
    (data / "sft.jsonl").write_text(content)
    assert message in sequent("train", "sft", data, "--model", tiny_model, "--out", "out", fails=True)


@pytest.mark.parametrize("method", ["sft", "dpo"])
def test_two_processes_are_killed_and_resume_to_the_losses_of_one(sequent, data, tiny_model, method):
    command = [
        "train",
        method,
        data,
        "--model",
        tiny_model,
        "--epochs",
        12,
        "--learning-rate",
        1e-3,
        "--accumulation",
        1,
    ]
    sequent(*command, "--out", "one", "--batch-size", 2)
    command += ["--out", "two", "--processes", 2, "--checkpoint-minutes", 0]
    launcher = subprocess.Popen([sys.executable, "-m", "sequent_prover", *map(str, command)])
    wait_until(lambda: list(data.glob("two/work/checkpoint-*/complete")) or launcher.poll() is not None, 200)
    ranks = psutil.Process(launcher.pid).children()
    listening = [
        each.laddr.ip for rank in ranks for each in rank.net_connections() if each.status == "LISTEN"
    ]
    assert len(ranks) == 2 and set(listening) <= {"127.0.0.1", "::1"}
    os.kill(launcher.pid, signal.SIGKILL)
    launcher.wait()
    wait_until(lambda: all(not rank.is_running() or rank.status() == "zombie" for rank in ranks))
    assert not (data / "two/result.json").exists()
    sequent(*command)
    one, two = ([row["loss"] for row in read_lines(data / name / "log.jsonl")] for name in ("one", "two"))
    assert two == pytest.approx(one, abs=0.03) and len(two) == 12


@pytest.mark.parametrize(("method", "flags"), [("sft", []), ("dpo", ["--lora-rank", 4])])
def test_fsdp_has_the_losses_of_one_process(sequent, data, student, monkeypatch, method, flags):
    command = [
        "train",
        method,
        data,
        "--model",
        student,
        "--epochs",
        3,
        "--learning-rate",
        1e-3,
        "--warmup",
        0,
        *flags,
    ]
    sequent(*command, "--out", "one", "--batch-size", 2)
    monkeypatch.setattr("sequent_prover.training.offline.launch", launch_sharded)
    sequent(
        *command, "--out", "two", "--processes", 2, "--activation-checkpointing", "--checkpoint-minutes", 0
    )
    one, two = ([row["loss"] for row in read_lines(data / name / "log.jsonl")] for name in ("one", "two"))
    assert two == pytest.approx(one, rel=0.15, abs=0.05) and two[-1] < two[0]
    trace = read_examples(data / "sft.jsonl", load_template("two"))[0].traces[0]
    one, two = (own_log_probs(data / name, trace).mean().item() for name in ("one", "two"))
    assert two == pytest.approx(one, rel=0.05)
