"""GRPO with real TRL. The server is scripted: it takes weights as SGLang does, but runs none."""

import json
from pathlib import Path

import pytest
import torch
import transformers

from sequent_runtime.messages import Message
from sequent_runtime.models.hub import load_template
from tests.support.files import read_lines
from tests.support.server import FaultyServer, finish, logician, status
from tests.support.sharding import launch_sharded


class Trainable(FaultyServer):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.version, self.loads, self.forgets = "default", [], False

    def routes(self):
        return super().routes() | {"/update_weights_from_disk": self.update}

    async def update(self, body):
        self.loads.append(hash((Path(body["model_path"]) / "model.safetensors").read_bytes()))
        self.version = "default" if self.forgets else body["weight_version"]
        return {"success": True}

    async def generate(self, body):
        reply = await super().generate(body)
        reply["meta_info"]["weight_version"] = self.version
        return reply


def coin(prompt):
    """Always right on `Easy?`, and half the time on the others."""
    return finish("Yes" if prompt.question == "Easy?" or prompt.seed % 2 else "No")


@pytest.fixture
def grpo(sequent, tmp_path, tiny_model):
    (tmp_path / "p.csv").write_text("question,answer\nEasy?,Yes\nOne?,Yes\nTwo?,Yes\nThree?,Yes\n")

    def train(server, *flags, problems="p.csv", fails=False):
        command = ["train", "grpo", problems, "--model", tiny_model, "--server", server.url, "--out", "out"]
        output = sequent(
            *command,
            "--prompts",
            2,
            "--steps",
            4,
            "--learning-rate",
            3e-3,
            "--batch-size",
            4,
            *flags,
            fails=fails,
        )
        return output if fails else read_lines(tmp_path / "out/log.jsonl")

    return train


def preference(folder):
    """How much likelier the model finds Yes than No."""
    template, network = load_template(str(folder)), transformers.AutoModelForCausalLM.from_pretrained(folder)
    prompt, losses = template.opening([Message("user", "One?")], ()), []
    for answer in ("No", "Yes"):
        own = template.vocabulary.encode(finish(answer))
        output = network(torch.tensor([prompt + own]), labels=torch.tensor([[-100] * len(prompt) + own]))
        losses.append(output.loss.item() * len(own))
    return losses[0] - losses[1]


@pytest.mark.parametrize(
    "flags",
    [
        ["--beta", 0.01, "--updates", 2],
        ["--processes", 2, "--lora-rank", 4, "--ddp"],
        ["--processes", 2, "--beta", 0.01],
    ],
)
def test_it_learns_from_rewards_and_sends_new_weights_for_each_step(
    grpo, serve, tmp_path, tiny_model, monkeypatch, flags
):
    if "--processes" in flags and "--ddp" not in flags:
        monkeypatch.setattr("sequent_prover.training.online.launch", launch_sharded)
    server = serve(coin, Trainable)
    log = grpo(server, *flags)
    assert len(set(server.loads)) == 4
    assert preference(tmp_path / "out") > preference(tiny_model) + 0.3
    steps = [row for row in log if "prompt_efficiency" in row]
    assert len(steps) == 4 and all(row["step_kl"] > 0 for row in log)
    assert all(row["prompt_efficiency"] + row["all_wrong"] + row["all_correct"] == 1 for row in steps)
    assert sum(row["all_correct"] for row in steps) >= 1
    assert sorted(path.name for path in (tmp_path / "out/rollouts").iterdir()) == ["step-00000", "step-00003"]


def test_groups_without_signal_are_replaced(grpo, serve):
    log = grpo(serve(coin, Trainable), "--refills", 2)
    assert sum(row["groups_dropped"] for row in log) >= 2
    assert {row["frac_reward_zero_std"] for row in log} == {0}


def test_only_the_models_tokens_count_and_evidence_can_earn_reward(grpo, serve, tmp_path):
    def guesses(prompt):
        return finish("True") if not prompt.results and prompt.seed % 2 else logician(prompt)

    (row,) = grpo(
        serve(guesses, Trainable), "--steps", 1, "--evidence-weight", 0.75, problems="syllogisms:train:2"
    )
    episodes = read_lines(tmp_path / "out/rollouts/step-00000/trajectories.jsonl")
    earned = [{"gold": 1, "silver": 0.25, "rejected": 0}[each["tier"]] for each in episodes]
    assert set(earned) == {0, 0.25, 1} and row["reward"] == pytest.approx(sum(earned) / 16)
    assert row["completions/mean_length"] == sum(each["completion_tokens"] for each in episodes) / 16


def test_a_verifier_recovers_false_negatives_and_a_users_function_has_the_last_word(
    grpo, serve, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text("def doubled(trajectory, reward):\n    return 2 * reward\n")
    flags = ["--verifier", serve(lambda prompt: "True").url, "--weight", 0.25, "--reward", "mine:doubled"]
    (row,) = grpo(serve(lambda prompt: finish("It is so"), Trainable), "--steps", 1, *flags)
    assert (row["recovered_false_negatives"], row["reward"]) == (16, 0.5)


def test_stale_weights_and_lost_episodes_stop_the_run_which_resumes(grpo, serve, tmp_path):
    server = serve(coin, Trainable)
    server.forgets = True
    assert "played with weights default, not step-0" in grpo(server, "--checkpoint-minutes", 0, fails=True)
    server.forgets = False
    server.faults += [None] * 40 + [status(400, "bad")] * 99
    assert "episodes were lost" in grpo(server, "--checkpoint-minutes", 0, fails=True)
    assert len(read_lines(tmp_path / "out/log.jsonl")) == 2
    server.faults.clear()
    server.loads.clear()
    assert [row["step"] for row in grpo(server)] == [1, 2, 3, 4]
    assert len(server.loads) == 2 and json.loads((tmp_path / "out/result.json").read_text())["steps"] == 4


def test_a_batch_that_does_not_divide_is_refused_first(grpo, serve, tmp_path):
    assert "does not divide" in grpo(serve(coin, Trainable), "--updates", 3, fails=True)
    assert not (tmp_path / "out").exists()
