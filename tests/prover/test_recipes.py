import json
import shutil

import pytest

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
    assert sequent("run", recipe, "--out", out, "--dry-run").count("already done") == 4
    assert sequent("run", recipe, "--out", out) == table
    assert (out / "sft/model.safetensors").stat().st_mtime_ns == trained

    recipe.write_text(recipe.read_text().replace("epochs = 3", "epochs = 4"))
    assert "sft.epochs was 3.0 and is now 4.0" in sequent("run", recipe, "--out", out, fails=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epoks", "unknown field `epoks` - at `sft`"),
        ("k = 2", "k = 0", "eval.k"),
        ("[teacher]", "[teacher", "line 6"),
        ("held_out.csv", "missing.csv", "missing.csv"),
        ("held_out.csv", "syllogisms:train:3", "also training problems"),
        ('model = "scripted-teacher"', "", "[teacher] needs"),
    ],
)
def test_a_bad_recipe_stops_before_any_work(sequent, recipe, tmp_path, old, new, message):
    recipe.write_text(recipe.read_text().replace(old, new))
    assert message in sequent("run", recipe, "--out", "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_the_shipped_recipe_is_valid_and_a_dry_run_writes_nothing(sequent, tmp_path):
    assert "scripted-teacher plays" in sequent("run", "cpu", "--out", "out", "--dry-run")
    assert not (tmp_path / "out").exists()
    assert "shipped recipe (cpu" in sequent("run", "gpu", "--out", "out", fails=True)
