import json
import shutil
import subprocess

import pytest

from sequent_bench.scripted_server import call_text
from sequent_prover.problems.load import load_problems
from sequent_prover.rollout import rollout
from sequent_prover.settings import RolloutSettings
from sequent_runtime import Tool
from sequent_runtime.models.base import ModelSettings
from tests.support.files import read_lines, write_lines
from tests.support.server import finish, in_order, solve

NASTY = "</script><img src=x onerror=\"document.title='owned'\">\x1b[2J[bold]\r(exit)=cmd"
OLD_STYLE = (
    "(declare-sort Thing) (declare-datatypes () ((Colour red blue))) (declare-const sky Colour)"
    "(define-const low Int -1) (assert (implies (< low 0) (= sky blue))) (assert (= sky red)) (check-sat)"
)


@pytest.fixture
def run(sequent, serve, tmp_path):
    """Two problems, of which the first is gold and the second is wrong."""
    rows = [{"id": "../sky", "question": f"The sky is blue. Is it red?\n{NASTY}", "answer": "No"}]
    write_lines(tmp_path / "p.jsonl", [*rows, {"id": "sea", "question": "Is the sea wet?", "answer": "Yes"}])
    server = serve(in_order(NASTY + solve(OLD_STYLE), finish("No")))
    sequent("rollout", "p.jsonl", "--server", server.url, "-k", 2, "--evidence", "paper", "--out", "first")
    rows = [
        row | {"problem": row["problem"] | {"question": row["problem"]["question"].split("\n")[0]}}
        for row in read_lines(tmp_path / "first/trajectories.jsonl")
    ]
    write_lines(tmp_path / "first/trajectories.jsonl", rows)
    sequent("regrade", "first", "--out", "run")
    return tmp_path / "run"


def test_ask_gives_the_script_or_says_that_the_answer_is_unverified(sequent, serve):
    question = "The sky is blue. Is the sky red?"
    output = sequent("ask", question, "--server", serve(in_order(solve(OLD_STYLE), finish("No"))).url)
    assert output.startswith("Answer: No") and OLD_STYLE in output and "unsat" in output
    assert "Verified (call 1: Z3 refuted the opposite of the answer" in output
    for turns in ([finish("No")], [solve(OLD_STYLE), finish("Yes")]):
        assert "The answer is unverified" in sequent(
            "ask", "-", "--server", serve(in_order(*turns)).url, stdin=question
        )
    choice = json.loads(
        sequent(
            "ask",
            "Which?",
            "--option",
            "x",
            "--option",
            "y",
            "--server",
            serve(in_order(finish("z"))).url,
            "--json",
        )
    )
    assert (choice["verified"], choice["reasons"]) == (False, ["the answer is none of the options"])


def test_show_filters_and_prints_text_as_text(sequent, run):
    listing = sequent("show", run, "--tier", "rejected")
    assert listing.count("p sea #") == 2 and "sky" not in listing and "2 the answer is wrong" in listing
    episode = sequent("show", run, "--id", "../sky", "--sample", 1)
    assert (
        episode.count("==") == 1
        and OLD_STYLE in episode
        and "\\x1b[2J[bold]\\r" in episode
        and "\x1b" not in episode
    )
    assert len(sequent("show", run, "--stop", "finished", "--limit", 3, "--json").splitlines()) == 3
    assert "no episode" in sequent("show", run, "--benchmark", "other", fails=True)


def test_audit_exports_standard_smt_lib_and_finds_a_changed_verdict(sequent, run, tmp_path):
    assert "Z3, on each call: 4 same" in sequent("audit", run, "--export", "evidence")
    first, _ = sorted((tmp_path / "evidence").iterdir())
    assert json.loads(sequent("solve", first, "--json"))["verdicts"] == ["unsat"]
    assert "(declare-datatypes ((Colour 0)) (((red) (blue))))" in first.read_text()
    path = run / "trajectories.jsonl"
    path.write_text(path.read_text().replace("(assert (= sky red))", "(assert (= sky sky))"))
    sequent("audit", run, fails=True)


@pytest.mark.skipif(not shutil.which("cvc5"), reason="cvc5 is not installed")
def test_cvc5_confirms_the_evidence_of_every_fragment(sequent, run, tmp_path):
    assert "evidence: 2 same" in sequent("audit", run)
    inputs = [f"generated:{name}:test:3" for name in ("first_order", "real", "finite_domain", "bitvector")]
    sequent("rollout", *inputs, "--model", "scripted-teacher", "-k", 1, "--out", "more")
    findings = list(
        map(json.loads, sequent("audit", "more", "--tier", "gold", "--json", "--export", "out").splitlines())
    )
    assert {name for each in findings for name in each["cvc5"]} == {"same"}
    said = subprocess.run(
        ["cvc5", "--finite-model-find", findings[0]["exported"]], capture_output=True, text=True
    ).stdout
    assert set(said.split()) <= {"sat", "unsat"} and said


def test_a_report_overwrites_only_a_report(sequent, run, tmp_path):
    for _ in range(2):
        sequent("report", run, "--tables", "tables")
    assert {"figures.csv", "episodes.tex", "sampling.md"} <= {
        path.name for path in (tmp_path / "tables").iterdir()
    }
    assert "not a report" in sequent("report", run, "--out", "p.jsonl", fails=True)


def test_the_report_in_a_real_browser(sequent, run, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium is installed")
    shutil.copytree(run, tmp_path / "<i>other")
    sequent("report", "run", "<i>other")
    with sync_playwright() as playwright:
        page, troubles = playwright.chromium.launch(executable_path=browser).new_page(), []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:")) or troubles.append(request)
        )
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("#count")).to_have_text("8 episodes")
        expect(page.locator("th", has_text="<i>other").first).to_be_visible()
        page.select_option("#tier", "gold")
        expect(page.locator("#count")).to_have_text("4 episodes")
        page.fill("#search", "ONERROR")
        expect(page.locator("#count")).to_have_text("0 episodes")
        page.check("#deep")
        expect(page.locator("#count")).to_have_text("4 episodes")
        page.locator("#list button").first.click()
        expect(page.locator("pre.script")).to_have_text(OLD_STYLE)
        expect(page.locator("pre.script .keyword").first).to_have_text("declare-sort")
        expect(page.locator("pre.assistant")).to_contain_text("</script><img")
        with page.expect_download() as download:
            page.get_by_text("Every figure as CSV").click()
        assert download.value.path().read_text().startswith("run,scope,group,metric")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert (page.title(), troubles) == ("Sequent-Prover report", [])


@pytest.mark.anyio
async def test_a_second_tool(serve, tmp_path):
    async def shout(text):
        return text.upper()

    turns = [call_text("shout"), call_text("shout", text="hi", unknown=1), finish("True")]
    server, tool = serve(in_order(*turns)), Tool("shout", "Says it louder.", {"text": "What to say."}, shout)
    await rollout(
        load_problems(["syllogisms:test:1"]),
        ModelSettings((server.url,)),
        RolloutSettings(k=1),
        tmp_path,
        tools=[tool],
    )
    (row,) = read_lines(tmp_path / "trajectories.jsonl")
    assert [each["content"] for each in row["messages"] if each["role"] == "tool"] == [
        "Error: shout needs the argument text.",
        "HI",
    ]
    assert "Says it louder" in server.template.vocabulary.decode(server.requests[0]["input_ids"])
