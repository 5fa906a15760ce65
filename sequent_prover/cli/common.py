"""What the commands share: errors, options built from typed settings, and output."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

import click
import msgspec

from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.terminal import note, printable

if TYPE_CHECKING:
    from sequent_prover.tables import Table

Settings = TypeVar("Settings", bound=msgspec.Struct)
Decorator = Callable[[Callable[..., Any]], Any]

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
workers_option = click.option("--workers", type=COUNT, help="Z3 workers.  [default: by cores and memory]")


class Commands(click.Group):
    """Turns each failure that is no bug into one line and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (UserError, InfrastructureError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None
        except KeyboardInterrupt:
            note("Interrupted. Finished work is saved, and the same command resumes.")
            sys.exit(130)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def stacked(*options: Decorator) -> Decorator:
    """Several options as one, in the order in which help lists them."""

    def decorate(command: Callable[..., Any]) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def options_from(kind: type[msgspec.Struct], **helps: str) -> Decorator:
    """An option for each named field of a settings type, which stays the one home of its type and default."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}

    def option(name: str, text: str) -> Decorator:
        field, flag = fields[name], _flag(name)
        if field.type is bool:
            return click.option(flag, is_flag=True, help=text)
        if get_origin(field.type) is Literal:
            choice = click.Choice(get_args(field.type))
            return click.option(flag, type=choice, default=field.default, show_default=True, help=text)
        number = float if "float" in str(field.type) else int if "int" in str(field.type) else str
        return click.option(flag, type=number, default=field.default, show_default=True, help=text)

    return stacked(*(option(name, text) for name, text in helps.items()))


def build(kind: type[Settings], options: Mapping[str, Any], **more: Any) -> Settings:
    """Settings from the options that bear their fields' names, checked as a recipe's are."""
    values = {name: options[name] for name in kind.__struct_fields__ if options.get(name) is not None}
    try:
        return msgspec.convert(values | more, kind)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        raise click.BadParameter(problem, param_hint=_flag(name.rstrip("`")) if name else None) from None


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def print_text(text: str) -> None:
    print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    table = Grid(box=box.SIMPLE_HEAD, title=title and Text(printable(title)), title_justify="left")
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_tables(tables: Iterable["Table"], form: str | None = None) -> None:
    from sequent_prover.tables import FORMATS

    for table in tables:
        if form:
            print_text(FORMATS[form](table) + "\n" * (form != "csv"))
        elif table.rows:
            print_table(table.header, table.rows, table.title)


def _flag(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
