import json
import re
import shutil
import subprocess
import sys

import pytest

from sequent_prover.recipes.recipe import load_recipe
from tests.support.waiting import wait_until

RECIPE = """
system_prompt = ""
[problems]
train = ["syllogisms:train:12"]
eval = ["held_out.csv"]
[teacher]
model = "scripted-teacher"
[student]
model = "{student}"
[episode]
max_turns = 2
[sft]
epochs = 3
learning_rate = 1e-2
batch_size = 2
accumulation = 1
[eval]
k = 2
sampling = {{ max_tokens = 8 }}
"""


@pytest.fixture
def recipe(tmp_path, tiny_model):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/held_out.csv").write_text("question,answer\nIs it so?,True\n")
    (tmp_path / "in/recipe.toml").write_text(RECIPE.format(student=tiny_model))
    return tmp_path / "in/recipe.toml"


def test_a_recipe_runs_every_stage_and_resumes(sequent, recipe, tmp_path):
    out = tmp_path / "out"
    table = sequent("run", recipe, "--out", out)
    checkpoints = json.loads((out / "summary.json").read_text())["checkpoints"]
    assert [(each["name"], each["episodes"]) for each in checkpoints] == [("base", 2), ("sft", 2)]
    assert all({"avg@2", "pass@2", "pass^2"} <= set(each["overall"]) for each in checkpoints)
    losses = json.loads((out / "sft/result.json").read_text())["losses"]
    assert losses[-1] < losses[0] / 2

    trained = (out / "sft/model.safetensors").stat().st_mtime_ns
    shutil.rmtree(out / "eval-sft")
    assert sequent("run", recipe, "--out", out, "--dry-run").count("already done") == 5
    assert sequent("run", recipe, "--out", out) == table
    assert (out / "sft/model.safetensors").stat().st_mtime_ns == trained

    plan = sequent("run", recipe, "--out", out, "--set", "sft.epochs=1", "--dry-run")
    assert plan.count("already done") == 3
    sequent("run", recipe, "--out", out, "--set", "sft.epochs=1")
    assert len(list(out.glob("sft*/result.json"))) == len(list(out.glob("report*/summary.json"))) == 2
    assert (out / "sft/model.safetensors").stat().st_mtime_ns == trained
    assert sequent("run", recipe, "--out", out) == table
    assert "sft" in sequent("eval", out)
    assert (out / "report.html").exists()


def test_dpo_and_the_ablation_follow_sft(sequent, recipe, tmp_path):
    changes = ["dpo={}", "answer_only.epochs=1", "sft.epochs=0.1", "sft.lora_rank=2"]
    sequent("run", recipe, "--out", "out", *(f"--set={change}" for change in changes))
    checkpoints = json.loads((tmp_path / "out/summary.json").read_text())["checkpoints"]
    assert [each["name"] for each in checkpoints] == ["base", "sft", "dpo", "answer-only"]
    made_by = {
        name: json.loads((tmp_path / f"out/{name}/training.json").read_text())
        for name in ("sft", "dpo", "answer-only")
    }
    assert made_by["dpo"]["settings"]["model"] == str(tmp_path / "out/sft")
    assert made_by["answer-only"]["settings"]["model"] == made_by["sft"]["settings"]["model"]


def test_in_a_later_round_the_student_is_the_teacher(sequent, recipe):
    changes = ["--set", "rounds=2", "--set", "dpo.pairs=student", "--set", "dpo.problems=5"]
    plan = sequent("run", recipe, "--out", "out", "--dry-run", *changes)
    assert "out/student-rollout: sft plays 5 problems" in plan
    assert "out/rollout-2: dpo plays 12 problems" in plan
    assert "out/sft-2: train dpo on data-2" in plan


def test_overlap_is_kept_out_of_training(sequent, recipe):
    plan = sequent(
        "run", recipe, "--out", "out", "--dry-run", "--set", 'problems.eval=["syllogisms:train:3"]'
    )
    assert "scripted-teacher plays 9 problems" in plan


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epoks", "unknown field `epoks` - at `sft`"),
        ("k = 2", "k = 0", "eval.k"),
        ("[teacher]", "[teacher", "line 6"),
        ("held_out.csv", "missing.csv", "missing.csv"),
        ("held_out.csv", "syllogisms:train:12", "no training problem is left"),
        ("[sft]", "[grpo]\n[sft]", "[grpo] needs [serve]"),
        ("system_prompt", 'extends = "recipe.toml"\nsystem_prompt', "extend each other"),
        ('model = "scripted-teacher"', "", "[teacher] needs"),
    ],
)
def test_a_bad_recipe_stops_before_any_work(sequent, recipe, tmp_path, old, new, message):
    recipe.write_text(recipe.read_text().replace(old, new))
    assert message in sequent("run", recipe, "--out", "out", fails=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["cpu", "paper-4b", "paper-9b", "paper-27b", "answer-only", "tinyv"])
def test_a_dry_run_of_a_shipped_recipe_needs_no_gpu_or_hub_and_writes_nothing(
    sequent, tmp_path, monkeypatch, name
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    plan = sequent("run", name, "--out", "out", "--dry-run")
    assert "eval-base" in plan
    assert all(int(size) < 80 for size in re.findall(r"(\d+) GB on each of", plan) or ["none"])
    assert not (tmp_path / "out").exists()


def test_every_shipped_recipe_is_named(sequent):
    assert "cpu, cpu-long, paper-27b" in sequent("run", "gpu", "--out", "out", fails=True)
    assert load_recipe("cpu-long").answer_only


def test_a_recipe_that_is_killed_in_each_kind_of_step_resumes(sequent, recipe, tmp_path):
    changes = [
        "dpo.epochs=2",
        "dpo.accumulation=1",
        "sft.epochs=2",
        "machine.checkpoint_minutes=0",
        "eval.k=8",
    ]
    command = ["run", str(recipe), "--out", "out", *(f"--set={change}" for change in changes)]
    out, finished = tmp_path / "out", {}
    for sign in (
        "rollout/run.json",
        "data/.key",
        "sft/work/*/complete",
        "eval-sft/run.json",
        "dpo/work/*/complete",
        "report/.key",
    ):
        process = subprocess.Popen(
            [sys.executable, "-m", "sequent_prover", *command], stdout=subprocess.DEVNULL
        )
        wait_until(lambda: list(out.glob(sign)))  # noqa: B023
        process.kill()
        process.wait()
        finished = {path: path.stat().st_mtime_ns for path in out.glob("*/.done")} | finished
    sequent(*command)
    assert finished and all(path.stat().st_mtime_ns == then for path, then in finished.items())
    checkpoints = json.loads((out / "summary.json").read_text())["checkpoints"]
    assert [(each["name"], each["episodes"], each["missing"]) for each in checkpoints] == [
        (name, 8, 0) for name in ("base", "sft", "dpo")
    ]
    assert len(list(out.glob("*/.key"))) == 8
