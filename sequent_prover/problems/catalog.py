"""Benchmarks, described as data. `catalog.toml` has ours, and a user's file in its format adds more."""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, Literal

import msgspec

from sequent_prover.files import convert, read_text, read_toml
from sequent_prover.problems.problem import AnswerKind
from sequent_runtime.errors import UserError


class Benchmark(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    category: str = ""
    hub: str = ""
    """`OWNER/NAME[:CONFIG[:SPLIT]]`."""
    files: str = "*"
    """Which files of a folder are its own."""
    reader: Literal["table", "jsonl", "xml", "headerless", "logiqa", "babi"] = "table"
    signature: tuple[str, ...] = ()
    """Fields that tell its files from any other's."""
    canary: bool = False
    closed_world: bool = False
    # The rest are Jinja expressions over a record's fields, whose names are in lower case.
    each: tuple[str, ...] = ()
    """Lists of nested records, outermost first. A record that lacks one stands for itself."""
    id: str = "none"
    passage: str = "none"
    question: str
    options: str = "none"
    answer: str
    aliases: str = "none"
    kind: str = "none"
    instruction: str = "none"


class Catalog(msgspec.Struct, frozen=True):
    benchmarks: dict[str, Benchmark]
    suites: dict[str, list[str]]

    def benchmark(self, name: str) -> Benchmark:
        if name not in self.benchmarks:
            raise UserError(
                f"there is no benchmark {name!r}. `sequent benchmarks` lists them. Your own file needs none"
            )
        return self.benchmarks[name]


@cache
def _shipped() -> dict[str, Any]:
    return read_toml((resources.files(__package__) / "catalog.toml").read_text("utf-8"), "catalog.toml")


def load_catalog(own: str | None = None) -> Catalog:
    """An entry with `like = "NAME"` starts from that one. Each category is also a suite."""
    added = read_toml(read_text(Path(own)), own) if own else {}
    entries: dict[str, Any] = {}
    benchmarks = {}
    for name, entry in (*_shipped().items(), *added.items()):
        if name == "suites":
            continue
        place = f"{own or 'catalog.toml'}, [{name}]"
        fields = dict(convert(entry, dict[str, Any], place))
        if (like := str(fields.pop("like", ""))) and like not in entries:
            raise UserError(f"{place}: there is no benchmark {like!r} above it to be like")
        if fields.get("kind") in list(AnswerKind):
            fields["kind"] = repr(fields["kind"])
        entries[name] = entries.get(like, {}) | {"hub": "", "signature": ()} | fields
        benchmarks[name] = convert(entries[name], Benchmark, place)
    suites: dict[str, list[str]] = {}
    for name, benchmark in benchmarks.items():
        suites.setdefault(benchmark.category, []).append(name)
    suites |= {"all": list(benchmarks)} | _shipped()["suites"]
    return Catalog(benchmarks, suites | convert(added.get("suites", {}), dict[str, list[str]], own))
