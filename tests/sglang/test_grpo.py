"""GRPO against a real SGLang server, which it launches and shares the machine with."""

import json

import pytest

from tests.sglang.conftest import COMMAND
from tests.support.files import read_lines

pytestmark = pytest.mark.sglang

RECIPE = """
no_solver = true
system_prompt = ""
problems = {{ train = ["train.csv"], eval = ["test.csv"] }}
student = {{ model = "HuggingFaceTB/SmolLM2-135M-Instruct" }}
serve = {{ gpus = "0", command = {command}, flags = ["--context-length=512", "--max-total-tokens=4096"] }}
eval = {{ k = 1, sampling = {{ max_tokens = 6 }} }}
[grpo]
steps = 3
prompts = 2
group_size = 4
batch_size = 8
max_tokens = 6
learning_rate = 1e-4
reward = "own:short"
"""


def test_each_step_is_played_with_its_own_weights(sequent, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own.py").write_text(
        "def short(trajectory, reward):\n    return 1 / (1 + len(trajectory.messages[-1].content))\n"
    )
    (tmp_path / "train.csv").write_text("question,answer\nIs ice cold?,Yes\nIs fire cold?,No\n")
    (tmp_path / "test.csv").write_text("question,answer\nIs snow white?,Yes\n")
    (tmp_path / "recipe.toml").write_text(RECIPE.format(command=json.dumps(COMMAND)))
    sequent("run", "recipe.toml", "--out", "out")
    assert all(
        row["prompt_efficiency"] > 0 and row["step_kl"] > 0
        for row in read_lines(tmp_path / "out/grpo/log.jsonl")
    )
    for step in (0, 2):
        episodes = read_lines(tmp_path / f"out/grpo/rollouts/step-{step:05}/trajectories.jsonl")
        assert {each["turns"][0]["weight_version"][:7] for each in episodes} == {f"step-{step}-"}
    assert len(read_lines(tmp_path / "out/eval-grpo/trajectories.jsonl")) == 1
