"""Against a real SGLang server, on a CPU."""

import itertools
import json
import random
import signal
import subprocess
import sys
import urllib.request

import pytest
from click.testing import CliRunner

from sequent_bench.cli import main as bench
from sequent_prover.cli import main
from sequent_prover.settings import default_system_prompt
from tests.support.files import read_lines, write_lines
from tests.support.waiting import wait_until

pytestmark = pytest.mark.sglang

BRIEF = ["--system-prompt", "/dev/null", "--max-turns", 3, "--max-tokens", 80]


def lesson(rng):
    """Whatever the question: one small script, then an answer."""

    def turn(name, **arguments):
        call = {"id": "c", "function": {"name": name, "arguments": arguments}}
        return {"role": "assistant", "content": "", "tool_calls": [call]}

    lines = rng.sample(default_system_prompt().splitlines(), rng.randint(2, 6))
    ending = rng.choice(
        ["True, False or Uncertain?", "Answer with one letter.", 'Answer with JSON: {"a": "..."}']
    )
    messages = [
        {"role": "user", "content": "\n".join([*lines, ending])},
        turn("z3_solve", smt_code="(assert true) (check-sat)"),
        {"role": "tool", "content": "sat"},
        turn("finish", answer="True"),
    ]
    return {"messages": messages}


@pytest.fixture(scope="module")
def url(start_sglang, tmp_path_factory):
    """SmolLM2 calls no tool as it comes, so it first gets a minute of `sequent train sft`."""
    folder, rng = tmp_path_factory.mktemp("student"), random.Random(0)
    data = write_lines(folder / "sft.jsonl", [lesson(rng) for _ in range(40)])
    flags = [
        "--epochs",
        "1",
        "--learning-rate",
        "1e-4",
        "--accumulation",
        "1",
        "--out",
        str(folder / "model"),
    ]
    training = ["train", "sft", str(data), "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", *flags]
    assert CliRunner().invoke(main, training, catch_exceptions=False).exit_code == 0
    with start_sglang(folder / "model", context=4096, cache=32768) as (server,):
        yield server.url


@pytest.mark.parametrize(
    "source",
    [
        "syllogisms:test:2",
        "folio/folio-validation.jsonl",
        "ar_lsat/AR_TestData.json",
        "zebralogic/grid_mode_test.parquet",
    ],
)
def test_real_calls_reach_z3_and_later_turns_reuse_the_cache(sequent, url, tmp_path, request, source):
    path = source if ":" in source else request.getfixturevalue("shared") / "benchmarks" / source
    sequent("rollout", path, "--server", url, "--limit", 2, "-k", 2, "--out", "run", *BRIEF)
    trajectories = read_lines(tmp_path / "run/trajectories.jsonl")
    assert len(trajectories) == 4
    assert any(call["result"]["verdicts"] for each in trajectories for call in each["solver_calls"])
    for trajectory in trajectories:
        usages = [turn["usage"] for turn in trajectory["turns"]]
        for earlier, later in itertools.pairwise(usages):
            assert later["cached_tokens"] >= earlier["prompt_tokens"] + earlier["completion_tokens"] - 1
        assert sum(trajectory["sampled"]["mask"]) == trajectory["completion_tokens"]
    (lane,) = json.loads(sequent("watch", "run", "--json"))["lanes"]
    assert lane["load"]["max_total_num_tokens"] == 32768
    assert "prefill" in CliRunner().invoke(bench, ["profile", "run"]).stdout


def test_the_chat_api(sequent, url, tmp_path):
    sequent(
        "rollout", "syllogisms:test:2", "--server", url, "--api", "openai", "-k", 1, "--out", "run", *BRIEF
    )
    assert any(each["solver_calls"] for each in read_lines(tmp_path / "run/trajectories.jsonl"))


def test_doctor(sequent, url):
    lines = sequent("doctor", "--server", url, "--json", "--max-tokens", 80).splitlines()
    results = {finding["check"]: finding["result"] for finding in map(json.loads, lines)}
    assert [results[check] for check in ("tokenizer", "template", "tool call")] == ["ok"] * 3


def test_tune(url):
    arguments = ["tune", "syllogisms:test:9", "--server", url, "-k", "1", "--levels", "1,4", *map(str, BRIEF)]
    output = CliRunner().invoke(bench, arguments, catch_exceptions=False).stdout
    print(output)
    assert "automatic" in output


def test_ctrl_c_leaves_nothing_running_on_the_server(url, tmp_path):
    def running():
        with urllib.request.urlopen(f"{url}/v1/loads") as reply:
            return json.load(reply)["loads"][0]["num_running_reqs"]

    flags = ["--server", url, "--out", tmp_path, "--temperature", "50", "--system-prompt", "/dev/null"]
    with subprocess.Popen(
        [sys.executable, "-m", "sequent_prover", "rollout", "syllogisms:test:1", *flags]
    ) as run:
        wait_until(lambda: running() == 4)
        run.send_signal(signal.SIGINT)
    assert wait_until(lambda: running() == 0, seconds=20)
