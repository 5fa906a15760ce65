"""The `sequent` command. Each subcommand imports what it needs when it runs, so that start-up stays quick."""

import click

from sequent_prover.cli import box, data, episodes, solve, train
from sequent_prover.cli.common import Commands


@click.group(cls=Commands)
@click.version_option(package_name="sequent-prover")
def main() -> None:
    """Train language models that reason with an SMT solver.

    Example: sequent run cpu --out runs/cpu
    """


for command in (
    train.run,
    episodes.problems,
    episodes.rollout,
    data.curate,
    train.train,
    data.evaluate,
    solve.solve,
    box.serve,
    box.doctor,
    box.watch,
):
    main.add_command(command)
