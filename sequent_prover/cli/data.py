"""`sequent curate` and `sequent eval`."""

from pathlib import Path
from typing import Any

import click

from sequent_prover.cli.common import (
    PATH,
    build,
    json_option,
    options_from,
    print_json,
    print_tables,
    print_text,
)
from sequent_prover.cli.problems import load_held_out, place_options
from sequent_prover.curation.settings import CurationSettings
from sequent_runtime.errors import UserError
from sequent_runtime.terminal import counted

first_samples_option = click.option(
    "--first-samples", is_flag=True, help="Of a run made with --gold, score what is unbiased."
)


@click.command()
@click.argument("runs", nargs=-1, required=True, type=PATH)
@click.option("--out", required=True, type=PATH, help="The folder for the rows, the pairs and the data card.")
@click.option(
    "--hold-out", multiple=True, metavar="INPUT", help="Evaluation problems, whose overlap is left out."
)
@place_options
@options_from(
    CurationSettings,
    max_traces="The most SFT rows for a problem, and the most pairs.",
    balance="Give each benchmark as many rows as the smallest.",
    validation="The share of problems to set aside, by story.",
    answer_only="The paper's ablation: rows with the final answer and nothing else.",
)
@click.option("--follow", is_flag=True, help="Keep up with runs that are being written, until they end.")
@json_option
def curate(
    runs: tuple[Path, ...], out: Path, hold_out: tuple[str, ...], follow: bool, as_json: bool, **options: Any
) -> None:
    """Turn runs into SFT rows and DPO pairs.

    Example: sequent curate runs/first --out data/first
    """
    from sequent_prover.curation.curate import curate as select

    counts = select(
        runs, out, build(CurationSettings, options), load_held_out(hold_out, options), follow=follow
    )
    if as_json:
        print_json(counts)
        return
    left_out = counted(counts.left_out.items())
    made = f"{counts.sft_rows} SFT rows and {counts.dpo_pairs} DPO pairs"
    print_text(f"{out}: {made} from {counts.trajectories} trajectories")
    print_text(f"Left out of SFT: {left_out}")


@click.command("eval")
@click.argument("paths", metavar="RUN [OTHER]", nargs=-1, required=True, type=PATH)
@first_samples_option
@click.option(
    "--format", "form", type=click.Choice(["csv", "md", "tex"]), help="Every figure as CSV, or the tables."
)
@json_option
def evaluate(paths: tuple[Path, ...], first_samples: bool, form: str | None, as_json: bool) -> None:
    """Score a run, or compare two on the problems that they share.

    The shards of one run count as that run. Name them all, or the folder that holds them.

    Example: sequent eval runs/first --json
    """
    from sequent_prover.evaluation import layout
    from sequent_prover.evaluation.evaluate import evaluate as score
    from sequent_prover.runs import find_runs

    runs = find_runs(paths)
    if len(runs) > 2:
        names = ", ".join(run.name for run in runs)
        raise UserError(
            f"these are {len(runs)} runs, not one or two: {names}. `sequent report` takes any number"
        )
    report = score(*runs, first_samples=first_samples)
    if as_json:
        print_json(report)
        return
    reports = {run.name: each for run, each in zip(runs, (report, report.other), strict=False) if each}
    comparisons = {runs[1].name: report.comparison} if report.comparison else {}
    print_tables(
        [layout.figures(reports, comparisons)] if form == "csv" else layout.tables(reports, comparisons), form
    )
