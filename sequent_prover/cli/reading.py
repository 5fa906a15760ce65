"""`sequent report`, `sequent show`, `sequent audit` and `sequent regrade`."""

import shutil
import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sequent_prover.cli.common import (
    COUNT,
    PATH,
    json_option,
    print_json,
    print_text,
    stacked,
    workers_option,
)
from sequent_prover.cli.data import first_samples_option
from sequent_prover.cli.episodes import evidence_option
from sequent_prover.cli.verifier import read_verifier, verifier_options
from sequent_prover.evidence.record import general_reason
from sequent_prover.runs import StoredRun, find_runs
from sequent_prover.trajectory import Tier
from sequent_runtime.episode import Stop
from sequent_runtime.errors import UserError
from sequent_runtime.terminal import counted

if TYPE_CHECKING:
    from sequent_prover.reading.audit import Finding

_filter_options = stacked(
    click.option(
        "--tier", multiple=True, type=click.Choice(list(map(str, Tier))), help="Each filter may be repeated."
    ),
    click.option("--benchmark", multiple=True, metavar="NAME"),
    click.option("--stop", multiple=True, type=click.Choice(list(map(str, Stop)))),
    click.option("--id", "problem_id", multiple=True, metavar="ID", help="A problem's id."),
    click.option("--sample", multiple=True, type=int),
    click.option("--limit", type=COUNT, help="Take only the first so many episodes."),
)
_COMMON_REASONS = 8


def _one_run(path: Path) -> StoredRun:
    first, *others = find_runs([path])
    if others:
        raise UserError(f"{path} holds several runs. Name one of their folders")
    return first


@click.command()
@click.argument("runs", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, default="report.html", show_default=True, help="The HTML file.")
@click.option("--tables", type=PATH, help="A folder for each table as CSV, Markdown and LaTeX.")
@click.option(
    "--transcripts", type=click.FloatRange(0), default=100, show_default=True, help="The most MB for them."
)
@first_samples_option
def report(
    runs: tuple[Path, ...], out: Path, tables: Path | None, transcripts: float, first_samples: bool
) -> None:
    """Write one HTML file with every table, plots and a browser of episodes.

    The first of RUNS is the baseline. A recipe's folder stands for all of its checkpoints.

    Example: sequent report runs/first --out report.html --tables tables
    """
    from sequent_prover.reading.report import write_report

    write_report(find_runs(runs), out, tables=tables, first_samples=first_samples, transcript_mb=transcripts)
    print_text(str(out))


@click.command()
@click.argument("run", type=PATH)
@_filter_options
@click.option("--full", is_flag=True, help="Print whole episodes, as --id does.")
@json_option
def show(run: Path, limit: int | None, full: bool, as_json: bool, **filters: Any) -> None:
    """List a run's episodes with the reasons for their tiers, or read them.

    Example: sequent show runs/first --tier rejected --limit 3 --full
    """
    from rich.console import Console

    from sequent_prover.reading.show import Filter, name_of, print_episode

    console, reasons, count = Console(soft_wrap=not sys.stdout.isatty()), Counter[str](), 0
    for episode in islice(Filter(**filters).find(_one_run(run).files), limit):
        count += 1
        if as_json:
            print_json(episode)
        elif full or filters["problem_id"]:
            print_episode(console, episode)
        else:
            answers = f"{(episode.answer or '')[:40]!r} for {episode.problem.answer[:40]!r}"
            print_text(
                " ".join(
                    f"{episode.tier:8} {name_of(episode)}: {answers}; {'; '.join(episode.reasons)}".split(
                        "\n"
                    )
                )
            )
            reasons.update({general_reason(each) for each in episode.reasons})
    if not count:
        raise UserError(f"no episode of {run} passes these filters")
    if reasons:
        print_text(f"\nOf {count} episodes:")
    for reason, times in reasons.most_common(_COMMON_REASONS):
        print_text(f"{times:8} {reason}")


@click.command()
@click.argument("run", type=PATH)
@_filter_options
@click.option("--export", type=PATH, help="A folder for each answer's evidence, as a .smt2 file.")
@workers_option
@json_option
def audit(
    run: Path, limit: int | None, export: Path | None, workers: int | None, as_json: bool, **filters: Any
) -> None:
    """Run a run's scripts again, and its evidence in cvc5 if installed. It fails if a verdict differs.

    Example: sequent audit runs/first --tier gold --limit 5 --export evidence
    """
    from sequent_prover.reading.audit import audit as recheck
    from sequent_prover.reading.show import Filter
    from sequent_runtime.tasks import run as run_loop

    stored, z3, cvc5, exported = _one_run(run), Counter[str](), Counter[str](), Counter[bool]()

    def take(finding: "Finding") -> None:
        z3.update(finding.z3)
        cvc5.update(finding.cvc5)
        exported[bool(finding.exported)] += 1
        if as_json:
            print_json(finding)
        elif differing := [name for name in ("z3", "cvc5") if getattr(finding, name)["different"]]:
            print_text(
                f"{finding.benchmark} {finding.problem_id} #{finding.sample} differs in "
                + " and ".join(differing)
            )

    run_loop(
        recheck(
            islice(Filter(**filters).find(stored.files), limit), stored.solver_limits, export, take, workers
        )
    )
    if not exported:
        raise UserError(f"no episode of {run} passes these filters")
    if not as_json:
        print_text(f"Z3, on each call: {counted(z3.most_common())}")
        print_text(
            "cvc5, on each check of the evidence: "
            + (counted(cvc5.most_common()) if shutil.which("cvc5") else "not installed")
        )
        if export:
            print_text(f"{export}: {exported[True]} files. {exported[False]} episodes have no evidence")
    sys.exit(int(bool(z3["different"] or cvc5["different"])))


@click.command()
@click.argument("run", type=PATH)
@click.option("--out", required=True, type=PATH, help="The folder for the new run.")
@evidence_option
@verifier_options
@workers_option
def regrade(run: Path, out: Path, workers: int | None, **options: Any) -> None:
    """Grade a stored run under other rules, or with a verifier. No episode is played again.

    Example: sequent regrade runs/first --evidence paper --out runs/first-paper
    """
    from sequent_prover.reading.regrade import regrade as grade
    from sequent_runtime.tasks import run as run_loop

    changes = run_loop(grade(_one_run(run), out, options["evidence"], read_verifier(options), workers))
    print_text(f"{out}: {counted(changes.most_common())}")
