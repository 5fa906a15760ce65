"""Runs one script's steps in a context, and decides which checks count.

Z3 skips a command that fails and goes on, so a later check would answer another problem. Such a
check is void: it is not run, and the script is told why. Each check goes to Z3 alone, so that its
verdict is known by where it came from and nothing printed can pass for one.
"""

from sequent_runtime.solver.context import MAX_OUTPUT_BYTES, Context
from sequent_runtime.solver.logics import OwnSorts
from sequent_runtime.solver.policy import NEEDS_A_CHECK, Role, Step
from sequent_runtime.solver.result import Kind, Printed

_VERDICTS = (b"sat", b"unsat", b"unknown")
_FOR_GOOD = -1
_TROUBLE_BYTES = 1000


class Session:
    def __init__(self, context: Context, script: bytes) -> None:
        self._context, self._script = context, script
        self._own_sorts = OwnSorts(script)
        self._printed: list[Printed] = []
        self._room = MAX_OUTPUT_BYTES
        self._kinds: set[str] = set()
        self._void_depth: int | None = None
        """The outermost scope that holds a failure."""
        self._has_verdict = False
        self._last_check_void = False
        self._read_to = 0
        self._counted_to, self._line, self._line_start = 0, 1, -1
        self.depth = 0
        self.undecided = False
        """A check ran and gave neither `sat` nor `unsat`."""
        self.spoiled = False
        """Something failed in a way that `(pop)` may not undo."""

    def take_printed(self) -> list[Printed]:
        printed, self._printed = self._printed, []
        return printed

    def run(self, step: Step) -> None:
        match step.role:
            case Role.STATEMENT:
                if not self._send(step, "text"):
                    self._void(self.depth)
                    self.spoiled |= step.command.name.startswith("declare-datatype")
            case Role.CHECK:
                self._check(step)
            case Role.VALUE | Role.QUERY:
                if not (self._last_check_void and step.command.name in NEEDS_A_CHECK):
                    self._send(step, "value" if step.role is Role.VALUE else "text")
            case Role.SCOPE:
                self._change_scope(step)
            case Role.SETTING:
                if step.command.name == "set-logic":
                    self._context.run(b"(reset)")  # Drops the built-in List, as the `z3` program does.
                self._send(step, "text")
            case Role.RESET:
                self._reset(step)
            case Role.BROKEN:
                self._break_off(step)
        self._read_to = step.command.end

    def _check(self, step: Step) -> None:
        self._last_check_void = True
        if self._void_depth is not None:
            why = "an earlier command failed, so it would answer a different problem. Fix the error above."
            self._complain("void", step, f"this check was not run: {why}")
            return
        if step.refusal:
            self._complain("void", step, step.refusal)
            return
        output, failed = self._evaluate(step)
        verdict = output.strip()
        if failed or verdict not in _VERDICTS:
            self._print("void", step, output)
        else:
            if verdict == b"unknown":
                self._raise_if_out_of_memory()
            self._has_verdict, self._last_check_void = True, False
            self._printed.append(Printed("verdict", verdict.decode(), step.command.start))
        self.undecided |= self._last_check_void or verdict == b"unknown"

    def _raise_if_out_of_memory(self) -> None:
        reason = self._context.run(b"(get-info :reason-unknown)")[0]
        if b"memory" in reason or b"bad_alloc" in reason or b"memout" in reason:
            raise MemoryError

    def _change_scope(self, step: Step) -> None:
        if self.depth + step.levels < 0:
            step = step._replace(refusal="this pops more scopes than were pushed")
        if not self._send(step, "text"):
            self._void(_FOR_GOOD)
            self.spoiled |= not step.refusal
            return
        self.depth += step.levels
        if self._void_depth is not None and self.depth < self._void_depth:
            self._void_depth = None

    def _reset(self, step: Step) -> None:
        if step.command.name == "reset" and not step.refusal:
            self._context.reset()
            self.depth = 0
        elif not self._send(step, "text"):
            self._void(self.depth)
            return
        if self._void_depth != _FOR_GOOD:
            self._void_depth = None

    def _break_off(self, step: Step) -> None:
        # Stray text after the last check takes nothing from the verdicts before it.
        harmless = self._has_verdict and b"check-sat" not in self._script[self._read_to :]
        self._complain("error" if harmless else "void", step, step.command.problem)

    def _void(self, depth: int) -> None:
        self._void_depth = depth if self._void_depth is None else min(depth, self._void_depth)

    def _send(self, step: Step, kind: Kind) -> bool:
        """Run a step, record what it prints, and say whether it succeeded."""
        if step.refusal:
            self._complain("error", step, step.refusal)
            return False
        output, failed = self._evaluate(step)
        if output:
            self._print("error" if failed else kind, step, output)
        return not failed

    def _evaluate(self, step: Step) -> tuple[bytes, bool]:
        output, failed = self._context.run(self._own_sorts.hide(step.text(self._script)))
        output = self._own_sorts.restore(output)
        return (self._context.relocate(output, *self._locate(step)) if failed else output), failed

    def _complain(self, kind: Kind, step: Step, message: str) -> None:
        line, column = self._locate(step)
        quoted = message.replace('"', '""')
        self._print(kind, step, f'(error "line {line} column {column}: {quoted}")'.encode())

    def _locate(self, step: Step) -> tuple[int, int]:
        """A step's line and column as `z3` counts them: columns start at 0, but at 1 on line 1."""
        start = step.command.start
        if newlines := self._script.count(b"\n", self._counted_to, start):
            self._line += newlines
            self._line_start = self._script.rindex(b"\n", self._counted_to, start) + 1
        self._counted_to = start
        return self._line, start - self._line_start

    def _print(self, kind: Kind, step: Step, output: bytes) -> None:
        # A flood is cut here, but never so that it hides the first error or void check.
        first_trouble = kind in ("error", "void") and kind not in self._kinds
        self._kinds.add(kind)
        room = max(self._room, _TROUBLE_BYTES) if first_trouble else self._room
        if room <= 0:
            return
        self._room -= len(output) + 1
        text = output[:room].decode(errors="replace").removesuffix("\n")
        if self._room <= 0:
            text += f"\n[output cut at {MAX_OUTPUT_BYTES} bytes]"
        self._printed.append(Printed(kind, text, step.command.start))
