import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from sequent_runtime.journal import open_journal
from tests.support.files import read_lines, write_lines
from tests.support.server import finish, logician


@pytest.fixture
def trajectories(sequent, tmp_path):
    sequent("rollout", "syllogisms:train:30", "--model", "scripted-teacher", "--out", "run")
    return read_lines(tmp_path / "run/trajectories.jsonl")


def test_every_trajectory_is_a_row_or_has_a_reason(sequent, tmp_path, trajectories):
    sequent("curate", "run", "--out", "data")
    sft, left_out = (read_lines(tmp_path / "data" / name) for name in ("sft.jsonl", "left_out.jsonl"))
    gold = {json.dumps(row["messages"]) for row in trajectories if row["tier"] == "gold"}
    assert sorted(json.dumps(row["messages"]) for row in sft) == sorted(gold)
    assert len(sft) + len(left_out) == len(trajectories)
    assert {row["reason"] for row in left_out} == {"duplicate", "silver", "rejected"}
    assert all(row["details"] for row in left_out)


def test_a_pair_is_a_gold_trace_and_a_lesser_one_of_the_same_problem(sequent, tmp_path, trajectories):
    sequent("curate", "run", "--out", "data")
    tiers = {(row["problem_id"], json.dumps(row["messages"])): row["tier"] for row in trajectories}
    pairs = read_lines(tmp_path / "data/dpo.jsonl")
    assert pairs
    for pair in pairs:
        chosen, rejected = (
            tiers[pair["problem_id"], json.dumps(pair["prompt"] + pair[side])]
            for side in ("chosen", "rejected")
        )
        assert chosen == "gold" != rejected


def test_curation_does_not_depend_on_the_order_in_which_episodes_ended(sequent, tmp_path, trajectories):
    sequent("curate", "run", "--out", "first")
    write_lines(tmp_path / "run/trajectories.jsonl", trajectories[::-1])
    sequent("curate", "run", "run", "--out", "second")
    for name in ("sft.jsonl", "dpo.jsonl"):
        assert read_lines(tmp_path / "first" / name) == read_lines(tmp_path / "second" / name)


def test_curation_overwrites_no_one_elses_files(sequent, tmp_path, trajectories):
    (tmp_path / "sft.jsonl").write_text("mine")
    assert "has sft.jsonl" in sequent("curate", "run", "--out", ".", fails=True)
    assert (tmp_path / "sft.jsonl").read_text() == "mine"
    assert "nowhere is not a run" in sequent("curate", "nowhere", "--out", "data", fails=True)


def curated(sequent, tmp_path, *flags, name="sft.jsonl"):
    counts = json.loads(sequent("curate", "run", "--out", "data", "--json", *flags))
    assert counts["sft_rows"] + sum(counts["left_out"].values()) == counts["trajectories"]
    return counts, read_lines(tmp_path / "data" / name)


def test_a_capped_problem_keeps_its_repair(sequent, tmp_path, trajectories):
    counts, rows = curated(sequent, tmp_path, "--max-traces", 1)
    repaired = {
        row["problem_id"] for row in trajectories if row["tier"] == "gold" and len(row["solver_calls"]) > 1
    }
    assert {row["problem_id"] for row in rows if "(error" in json.dumps(row["messages"])} == repaired != set()
    assert len(rows) == len({row["problem_id"] for row in rows})
    assert (
        f"| over_cap | its problem already has enough traces | {counts['left_out']['over_cap']} |"
        in (tmp_path / "data/README.md").read_text()
    )


def test_balance_gives_each_benchmark_as_many_rows_over_the_most_problems(sequent, tmp_path):
    sequent(
        "rollout",
        "syllogisms:train:40",
        "generated:integer:train:6",
        "--model",
        "scripted-teacher",
        "--out",
        "run",
    )
    _, rows = curated(sequent, tmp_path, "--balance")
    sizes = Counter(row["benchmark"] for row in rows)
    assert sizes["syllogisms"] == sizes["integer"] >= 6
    assert len({row["problem_id"] for row in rows if row["benchmark"] == "syllogisms"}) == sizes["syllogisms"]


def test_evaluation_problems_and_canaries_are_left_out(sequent, tmp_path, trajectories):
    marked = [
        row | {"problem": row["problem"] | {"canary": row["problem_id"] == "train-9"}} for row in trajectories
    ]
    write_lines(tmp_path / "run/trajectories.jsonl", marked)
    counts, rows = curated(sequent, tmp_path, "--hold-out", "syllogisms:train:5")
    assert (counts["left_out"]["shared_problem"], counts["left_out"]["canary"]) == (20, 4)
    kept = {row["problem_id"] for row in rows + read_lines(tmp_path / "data/dpo.jsonl")}
    assert not kept & {f"train-{number}" for number in (0, 1, 2, 3, 4, 9)}


def test_a_split_keeps_a_story_together(sequent, tmp_path, trajectories):
    for row in trajectories:
        row["problem"]["story"] = row["problem_id"][-1]
    write_lines(tmp_path / "run/trajectories.jsonl", trajectories)
    _, train = curated(sequent, tmp_path, "--validation", 0.4)
    stories = [
        {row["problem_id"][-1] for row in rows}
        for rows in (train, read_lines(tmp_path / "data/sft.validation.jsonl"))
    ]
    assert all(stories) and not set.intersection(*stories)


def test_the_ablation_has_the_prompt_and_the_answer_alone(sequent, tmp_path, trajectories):
    counts, rows = curated(sequent, tmp_path, "--answer-only")
    answers = {row["problem_id"]: row["problem"]["answer"] for row in trajectories if row["tier"] == "gold"}
    assert {
        row["problem_id"]: row["messages"][2]["tool_calls"][0]["function"]["arguments"]["answer"]
        for row in rows
    } == answers
    assert {len(row["messages"]) for row in rows} == {3}
    assert (len(rows), counts["dpo_pairs"]) == (len(answers), 0)


def test_it_follows_a_run_to_its_end(sequent, tmp_path, trajectories, monkeypatch):
    path = write_lines(tmp_path / "run/trajectories.jsonl", trajectories[:10])
    whole = "".join(json.dumps(row) + "\n" for row in trajectories[10:])
    pieces = [whole[start : start + 70_001] for start in range(0, len(whole), 70_001)]
    with ExitStack() as writer:
        writer.enter_context(open_journal(path))

        def write_more(seconds):
            with path.open("a") as file:
                file.write(pieces.pop(0)) if pieces else writer.close()

        monkeypatch.setattr("sequent_prover.curation.curate.time.sleep", write_more)
        counts, _ = curated(sequent, tmp_path, "--follow")
    assert counts["trajectories"] == len(trajectories)


@pytest.mark.parametrize("api", ["sglang", "openai"])
def test_the_files_load_in_datasets_and_in_stock_trl(sequent, serve, tmp_path, tiny_model, api):
    import datasets
    import transformers
    import trl

    def moody(prompt):
        return finish("True") if not prompt.results and prompt.seed % 3 == 0 else logician(prompt)

    sequent("rollout", "syllogisms:train:8", "--server", serve(moody).url, "--api", api, "--out", "run")
    counts, _ = curated(sequent, tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates/qwen3.jinja").read_text()
    for name, trainer, config in (
        ("sft", trl.SFTTrainer, trl.SFTConfig),
        ("dpo", trl.DPOTrainer, trl.DPOConfig),
    ):
        data = datasets.load_dataset("data", name, split="train", cache_dir=tmp_path / "cache")
        assert len(data) == counts["files"][f"{name}.jsonl"]
        arguments = config(str(tmp_path / name), use_cpu=True, max_length=None, report_to="none")
        row = trainer(
            str(tiny_model), args=arguments, train_dataset=data, processing_class=tokenizer
        ).train_dataset[0]
        text = tokenizer.decode(row.get("input_ids") or row["chosen_ids"])
        assert '{"name": "z3_solve", "arguments": {"smt_code": "(declare-const' in text
        assert "null" not in text
