import json
import subprocess
import sys

import pytest

from tests.support.files import write_lines
from tests.support.smt import ENDLESS, SAT, UNSAT


def test_files_and_standard_input_come_out_in_order(sequent, tmp_path):
    (tmp_path / "a.smt2").write_bytes(b"\xef\xbb\xbf" + UNSAT.encode() + b"\r\n")
    write_lines(tmp_path / "b.jsonl", [{"id": "slow", "script": ENDLESS}, {"id": 7, "script": ""}])
    output = sequent("solve", "b.jsonl", "-", "a.smt2", "--json", "--timeout", 0.2, stdin=SAT)
    rows = [json.loads(line) for line in output.splitlines()]
    statuses = [(row["id"], row["status"]) for row in rows]
    assert statuses == [("slow", "timeout"), ("7", "no_verdict"), ("-", "sat"), ("a.smt2", "unsat")]
    assert rows[-1] == {"id": "a.smt2", "status": "unsat", "verdicts": ["unsat"], "output": "unsat\n"}


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["missing.smt2"], "", "cannot read missing.smt2"),
        (["-"], '{"script": "(check-sat)"}\n{"smt": ""}', "line 2: there is no field 'script'"),
        (["-", "--memory", 1], SAT, "--memory"),
        (["-", "--timeout", "nan"], SAT, "--timeout"),
    ],
)
def test_bad_input_is_named(sequent, arguments, stdin, message):
    assert message in sequent("solve", *arguments, stdin=stdin, fails=True)


def test_what_a_script_prints_cannot_drive_the_terminal(sequent):
    assert "\x1b" not in sequent("solve", "-", stdin='(echo "\x1b[2J")')


def test_the_command_line_starts_without_heavy_libraries():
    program = "import sys, sequent_prover.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "click" in loaded
    assert not {"torch", "transformers", "aiohttp", "numpy", "pyarrow", "z3"} & set(loaded)
