"""`sequent benchmarks`, `sequent problems` and `sequent overlap`."""

from collections.abc import Sequence
from typing import Any

import click

from sequent_prover.cli.common import (
    COUNT,
    build,
    json_option,
    options_from,
    print_json,
    print_table,
    print_text,
    stacked,
)
from sequent_prover.problems.problem import Problem
from sequent_prover.problems.sources import Columns, Sources

_catalog_option = options_from(Sources, catalog="A TOML file of your own benchmarks and suites.")
_data_option = options_from(Sources, data="A folder with a folder for each benchmark, in place of the hub.")
place_options = stacked(_data_option, _catalog_option)
problem_options = stacked(
    click.argument("inputs", nargs=-1, required=True),
    click.option("--benchmark", metavar="NAME", help="The files' layout, where it is not recognised."),
    place_options,
    options_from(Sources, subset="Draw so many problems of each benchmark.", subset_seed="For that draw."),
    click.option("--limit", type=COUNT, help="Take only the first so many problems."),
    *(
        click.option(f"--{name}-column", metavar="NAME", help=f"Your file's column for `{name}`.")
        for name in Columns.__struct_fields__
    ),
)


def load_input(options: dict[str, Any]) -> list[Problem]:
    from sequent_prover.problems.load import load_problems

    columns = build(Columns, {name: options[f"{name}_column"] for name in Columns.__struct_fields__})
    return load_problems(options["inputs"], build(Sources, options, columns=columns))[: options["limit"]]


def load_held_out(inputs: Sequence[str], options: dict[str, Any]) -> list[Problem]:
    from sequent_prover.problems.load import load_problems

    return load_problems(inputs, Sources(data=options["data"], catalog=options["catalog"]))


@click.command()
@_catalog_option
@json_option
def benchmarks(catalog: str | None, as_json: bool) -> None:
    """List the benchmarks and suites that load by name.

    Example: sequent benchmarks
    """
    from sequent_prover.problems.catalog import load_catalog

    known = load_catalog(catalog)
    header = ["name", "category", "hub"]
    rows = [[name, entry.category, entry.hub] for name, entry in known.benchmarks.items()]
    if as_json:
        for row in rows:
            print_json(dict(zip(header, row, strict=True)))
        return
    print_table(header, rows)
    print_text(
        "Suites: "
        + ", ".join(f"suite:{name} ({len(members)})" for name, members in known.suites.items() if name)
    )


@click.command()
@problem_options
@json_option
def problems(as_json: bool, **options: Any) -> None:
    """Show problems as they are loaded.

    INPUTS are files, folders, benchmarks (gsm8k, folio:train), suites (suite:logical), data sets on the hub
    (hf:OWNER/NAME:CONFIG:SPLIT) or generated problems (generated:FRAGMENT:SPLIT:COUNT:DIFFICULTY).

    Example: sequent problems generated:ordering:test:3
    """
    for problem in load_input(options):
        if as_json:
            print_json(problem)
        else:
            print_text(f"== {problem.benchmark} {problem.id}\n{problem.prompt}\n")
            print_text(f"Answer ({problem.kind}): {problem.answer}\n")


@click.command()
@problem_options
@click.option("--hold-out", multiple=True, metavar="INPUT", help="Evaluation problems. May be repeated.")
@json_option
def overlap(hold_out: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """List the training problems that are canary-marked, or share a problem or story with evaluation.

    Example: sequent overlap syllogisms:train:20 --hold-out syllogisms:train:2
    """
    from sequent_prover.problems.overlap import HeldOut

    held_out, train = HeldOut(load_held_out(hold_out, options)), load_input(options)
    found = [(problem, clash) for problem in train if (clash := held_out.overlap(problem))]
    for problem, clash in found:
        if as_json:
            print_json({"id": problem.id, "benchmark": problem.benchmark, **clash._asdict()})
        else:
            print_text(f"{problem.benchmark} {problem.id}: {clash.detail}")
    if not as_json:
        print_text(f"{len(found)} of {len(train)} problems would be kept out of training")
