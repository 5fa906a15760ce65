"""The `sequent` command. Each subcommand imports what it needs when it runs, so that start-up stays quick."""

import click

from sequent_prover.cli import box, data, episodes, problems, reading, solve, train, verifier
from sequent_prover.cli.common import Commands


@click.group(cls=Commands)
@click.version_option(package_name="sequent-prover")
def main() -> None:
    """Train language models that reason with an SMT solver.

    Example: sequent run cpu --out runs/cpu
    """


for command in (
    train.run,
    episodes.ask,
    problems.benchmarks,
    problems.problems,
    problems.overlap,
    episodes.rollout,
    data.curate,
    train.train,
    data.evaluate,
    reading.report,
    reading.show,
    reading.audit,
    reading.regrade,
    solve.solve,
    verifier.check,
    verifier.verifier,
    box.serve,
    box.doctor,
    box.watch,
):
    main.add_command(command)
