"""The docs' commands and snippets. Those that need a GPU or the hub are parsed, and the rest are run."""

import ast
import asyncio
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from sequent_bench.cli import main as bench
from sequent_prover.cli import main
from sequent_prover.problems.catalog import load_catalog
from sequent_prover.recipes.recipe import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
URL = "http://127.0.0.1:30000"


def blocks(language, pages=PAGES):
    return [
        block
        for page in pages
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


def commands(group):
    yield group
    for command in getattr(group, "commands", {}).values():
        yield from commands(command)


def parse(line):
    program, *arguments = shlex.split(
        line.replace("$servers", "").replace("$SLURM_PROCID", "0"), comments=True
    )
    command = {"sequent": main, "sequent-bench": bench}[program]
    while isinstance(command, click.Group):
        command = command.commands[arguments.pop(0)]
    return command.make_context(program, arguments).command


@pytest.mark.parametrize("command", [*commands(main), *commands(bench)], ids=lambda command: command.name)
def test_each_help_has_an_example_that_parses(command):
    assert parse(re.search(r"Example: (.*)", command.help)[1]) in commands(command)


def test_every_command_in_the_docs_parses():
    lines = re.findall(r"^(?:\./in-venv )?(sequent.*)", "".join(blocks("sh")), re.M)
    assert len(list(map(parse, lines))) > 30


def test_the_first_hour(serve, tmp_path):
    script = "".join(blocks("sh", [ROOT / "docs/start.md"])).replace(URL, serve().url)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-euc", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "runs/first: 8 gold" in done.stdout and "Verified" in done.stdout and "((x 1))" in done.stdout


@pytest.mark.parametrize("snippet", blocks("python"), ids=lambda snippet: snippet.split()[3])
def test_python_snippets(snippet, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, names = (
        compile(snippet.replace(URL, serve().url), "docs", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT),
        {},
    )
    if coroutine := eval(code, names):
        asyncio.run(coroutine)
    assert len(names) > 2


def test_toml_snippets(tmp_path):
    catalog, recipe = (tmp_path / f"{number}.toml" for number in range(2))
    for path, text in zip((catalog, recipe), blocks("toml"), strict=True):
        path.write_text(text)
    assert load_catalog(str(catalog)).suites["mine"] == ["riddles", "folio"]
    assert load_recipe(str(recipe)).grpo.steps == 200


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_help_loads_nothing_heavy():
    heavy = {"torch", "numpy", "sympy", "aiohttp", "lark"}
    program = f"import sys, sequent_prover.cli; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
