"""The tools that an agent has, and how a call to one is read."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from sequent_runtime.messages import Function, ToolSpec


def _spec(name: str, description: str, /, **parameters: str) -> ToolSpec:
    """A tool whose parameters are strings, of which the first is required."""
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = (
    _spec(
        "z3_solve",
        "Run an SMT-LIB script in Z3 and see its output. Nothing carries over between calls.",
        smt_code="A complete script, with its declarations and (check-sat).",
    ),
    _spec(
        "finish",
        "Give the final answer and end the episode.",
        answer="The answer alone, in the form that the problem asks for.",
        explanation="How the solver's results support it.",
    ),
)


class Tool(NamedTuple):
    """A tool of the user's own. It reports a model's mistakes in its result, since raising stops the run."""

    name: str
    description: str
    parameters: Mapping[str, str]
    """The description of each. All are strings, and the first is required."""
    run: Callable[..., Awaitable[str]]


class Use(NamedTuple):
    tool: Tool
    arguments: dict[str, str]


class Solve(NamedTuple):
    script: str


class Finish(NamedTuple):
    answer: str


class Mistake(NamedTuple):
    feedback: str


class Toolbox:
    """Z3, `finish` and any `more`. Without the `solver` there is no tool, and one turn is the answer."""

    def __init__(self, more: Sequence[Tool] = (), *, solver: bool = True) -> None:
        own = (_spec(tool.name, tool.description, **tool.parameters) for tool in more)
        self.specs = (*TOOLS, *own) if solver else ()
        self._more = {tool.name: tool for tool in more}
        self._names = [spec["function"]["name"] for spec in self.specs]
        if len(set(self._names)) < len(self._names) or (more and not solver):
            raise ValueError("each tool needs a name of its own, and the solver beside it")

    def read(self, function: Function) -> Solve | Finish | Use | Mistake:
        name, arguments = function.name, function.arguments
        if isinstance(arguments, str):
            return Mistake(
                "Error: this tool call is malformed and was not run. Write it again, whole and well-formed."
            )
        if name in ("z3_solve", "z3-solve"):
            script = arguments.get("smt_code")
            if isinstance(script, str) and script.strip():
                return Solve(script)
            return Mistake(
                "Error: z3_solve needs the argument smt_code, a string that holds the whole script."
            )
        if name == "finish":
            answer = _text(arguments.get("answer"))
            return Finish(answer) if answer else Mistake("Error: finish needs the argument answer.")
        if not (tool := self._more.get(name)):
            return Mistake(
                f"Error: there is no tool {name[:80]!r}. The tools are {' and '.join(self._names)}."
            )
        given = {key: _text(arguments[key]) for key in tool.parameters if key in arguments}
        missing = [key for key in list(tool.parameters)[:1] if key not in given]
        return Mistake(f"Error: {name} needs the argument {missing[0]}.") if missing else Use(tool, given)


def _text(value: object) -> str:
    """Models pass numbers, booleans and grids as JSON values."""
    return (
        ""
        if value is None
        else value.strip()
        if isinstance(value, str)
        else msgspec.json.encode(value).decode()
    )
