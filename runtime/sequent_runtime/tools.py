"""The two tools that an agent has, and how a call to one is read."""

from typing import NamedTuple

import msgspec

from sequent_runtime.messages import Function, ToolSpec


def _spec(name: str, description: str, **parameters: str) -> ToolSpec:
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


class Solve(NamedTuple):
    script: str


class Finish(NamedTuple):
    answer: str


class Mistake(NamedTuple):
    feedback: str


def read_action(function: Function) -> Solve | Finish | Mistake:
    if isinstance(function.arguments, str):
        return Mistake(
            "Error: this tool call is malformed and was not run. Write it again, whole and well-formed."
        )
    if function.name in ("z3_solve", "z3-solve"):
        script = function.arguments.get("smt_code")
        if isinstance(script, str) and script.strip():
            return Solve(script)
        return Mistake("Error: z3_solve needs the argument smt_code, a string that holds the whole script.")
    if function.name == "finish":
        answer = function.arguments.get("answer")
        # Models pass numbers, booleans and grids as JSON values.
        text = answer.strip() if isinstance(answer, str) else msgspec.json.encode(answer).decode()
        if answer is not None and text:
            return Finish(text)
        return Mistake("Error: finish needs the argument answer.")
    return Mistake(f"Error: there is no tool {function.name[:80]!r}. The tools are z3_solve and finish.")
