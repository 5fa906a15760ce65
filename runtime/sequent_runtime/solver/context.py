"""One Z3 context, through the C interface. The `z3` module would double a worker's start-up time."""

import ctypes
import re
import sys
from importlib.machinery import PathFinder
from typing import Any

MAX_OUTPUT_BYTES = 2**16

_LOCATION = re.compile(rb'^\(error "line (\d+) column (\d+)', re.M)


def _load_library() -> ctypes.CDLL:
    package = PathFinder.find_spec("z3")
    if not package or not package.submodule_search_locations:
        raise ImportError("the z3-solver package is not installed")
    suffix = "dylib" if sys.platform == "darwin" else "so"
    return ctypes.CDLL(f"{package.submodule_search_locations[0]}/lib/libz3.{suffix}")


def _bind(library: ctypes.CDLL, name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(library, name)
    function.restype, function.argtypes = result, parameters
    return function


_z3, _pointer, _text = _load_library(), ctypes.c_void_p, ctypes.c_char_p
_new_context = _bind(_z3, "Z3_mk_context_rc", _pointer, _pointer)
_delete_context = _bind(_z3, "Z3_del_context", None, _pointer)
_set_error_handler = _bind(_z3, "Z3_set_error_handler", None, _pointer, _pointer)
_evaluate = _bind(_z3, "Z3_eval_smtlib2_string", _pointer, _pointer, _text)
_error_code = _bind(_z3, "Z3_get_error_code", ctypes.c_int, _pointer)
_set_parameter = _bind(_z3, "Z3_global_param_set", None, _text, _text)
_reset_parameters = _bind(_z3, "Z3_global_param_reset_all", None)
_length = _bind(ctypes.CDLL(None), "strnlen", ctypes.c_size_t, _pointer, ctypes.c_size_t)


def reset_options(rlimit: int) -> None:
    """Options belong to the process, not to a context. An `rlimit` of 0 is no limit."""
    _reset_parameters()
    _set_parameter(b"rlimit", b"%d" % rlimit)
    _set_parameter(b"ctrl_c", b"false")


class Context:
    def __init__(self) -> None:
        self._earlier_steps = 0
        self._open()

    def close(self) -> None:
        _delete_context(self._handle)

    def reset(self) -> None:
        """Start again. Z3's own `(reset)` would lose the built-in List, which the `z3` program keeps."""
        self._earlier_steps = self.steps_used()
        self.close()
        self._open()

    def _open(self) -> None:
        self._handle = _new_context(None)
        if not self._handle:
            raise MemoryError
        _set_error_handler(self._handle, None)
        self._line = self._first_line = 1

    def run(self, text: bytes) -> tuple[bytes, bool]:
        """What well-formed commands print, cut one byte past the limit, and whether any of them failed."""
        # Z3 counts lines across calls. Starting on a new one keeps its columns the text's own.
        self._first_line = self._line + 1
        self._line = self._first_line + text.count(b"\n")
        output = _evaluate(self._handle, b"\n" + text)
        if not output:
            raise MemoryError
        printed = ctypes.string_at(output, _length(output, MAX_OUTPUT_BYTES + 1))
        # Z3 prints every error, so silence is success.
        return printed, bool(printed and _error_code(self._handle))

    def relocate(self, output: bytes, line: int, column: int) -> bytes:
        """Renumber the last run's errors for text that began at this line and column of a script."""

        def renumber(found: re.Match[bytes]) -> bytes:
            below = int(found[1]) - self._first_line
            return b'(error "line %d column %d' % (line + below, int(found[2]) + (0 if below else column))

        return _LOCATION.sub(renumber, output)

    def steps_used(self) -> int:
        """Z3's own count of its work so far, in the units of `rlimit`."""
        return self._earlier_steps + int(self.run(b"(get-info :rlimit)")[0].split()[1].rstrip(b")"))
