"""The reader against Z3's own idea of where commands begin and end."""

import random
from contextlib import closing
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequent_runtime.solver import reader
from sequent_runtime.solver.context import Context, reset_options
from sequent_runtime.solver.policy import plan
from sequent_runtime.solver.reader import BROKEN, MAX_DEPTH, STATEMENTS, read_commands, split_terms, tokens

PIECES = [
    *('"', '""', "|", "\\", "\\|", '\\"', ";", "\n", "\r", "#|", "|#", "#", "#x", "#b1", "#f", "(", ")"),
    *(" ", "\t", "\f", "a", "1", "1.", ":", ":k", "-", "'", "{", "é", "\x01", "_", "!", ",", "()"),
]
MARK = '(echo "MARK")'
HOSTS = [
    *("(assert {})", "(assert (! true :k {}))", "(declare-const {} Int)", "(define-fun f () Int {})"),
    *("(echo {})", "(check-sat {})", "(check-sat-assuming (true) {})", "(get-value (1) {})", "(eval 1 {})"),
    *("(declare-sort S {})", "(declare-datatypes () {})", "(simplify 1 {})", "(get-model {})", "{}"),
    *("(declare-datatype D ((a)) {})", "(get-info :name {})", "(minimize 1 {})", "(assert-soft true {})"),
    *("(define-sort S () Int {})", "(declare-fun f () Int {})", "(define-funs-rec () () {})", "(push {})"),
    *("(reset-assertions {})", "(get-consequences () () {})", "(display 1 {})", "(declare-type-var {})"),
]


def noise(rng):
    return "".join(rng.choices([*PIECES, MARK, MARK], k=rng.randint(0, 7)))


def marks_printed(text):
    reset_options(0)
    with closing(Context()) as context:
        context.run(b"(check-sat)")
        return context.run(text)[0].split(b"\n").count(b"MARK")


@pytest.mark.parametrize("seed", range(4))
def test_z3_finds_no_command_inside_what_the_reader_takes_for_one(seed):
    rng, sent = random.Random(seed), 0
    while sent < 400:
        script = rng.choice(HOSTS).format(noise(rng)).encode()
        for step in plan(script):
            text = step.text(script)
            if not step.refusal and step.command.name not in (BROKEN, "echo") and b"MARK" in text:
                sent += 1
                # An error quotes what it could not read, but never on a line of its own.
                assert marks_printed(text) == 0, text


@pytest.mark.parametrize("seed", range(4))
def test_z3_and_the_reader_find_the_same_commands(seed):
    rng, compared = random.Random(seed), 0
    while compared < 300:
        wrappers = ["{}", "; {}\n", "#| {} |#", "(declare-const |{}| Int)", '(assert (= "" "{}"))']
        script = "".join(rng.choice(wrappers).format(noise(rng)) + MARK for _ in range(2)).encode()
        commands = list(read_commands(script))
        if all(command.name in ("echo", "assert", "declare-const") for command in commands):
            compared += 1
            ours = sum(script[command.start : command.end] == MARK.encode() for command in commands)
            assert marks_printed(script) == ours, script


@given(st.lists(st.sampled_from([*PIECES, "(assert ", "(declare-const a Int)", "(check-sat)", ")"])))
def test_merging_changes_no_boundary(pieces):
    script = "".join(pieces).encode()
    unmerged = []
    for command in read_commands(script, merge=True):
        if command.name == STATEMENTS:
            inner = read_commands(script[command.start : command.end])
            unmerged += [(each.name, each.start + command.start) for each in inner]
        else:
            unmerged.append((command.name, command.start))
    with patch.object(reader, "_statement", lambda *_: None):
        assert unmerged == [(command.name, command.start) for command in read_commands(script)]


def test_terms_keep_strings_and_quoted_symbols_whole():
    found = tokens(b'(f "a "" ) b" |c ; d|) ; e\n :named #xFF')
    assert split_terms(found) == [["(", "f", '"a "" ) b"', "|c ; d|", ")"], [":named"], ["#xFF"]]


@pytest.mark.parametrize(("depth", "name"), [(MAX_DEPTH - 1, "assert"), (MAX_DEPTH, BROKEN), (10**5, BROKEN)])
def test_nesting_has_a_limit(depth, name):
    script = b"(assert " + b"(not " * depth + b"true" + b")" * (depth + 1)
    assert [command.name for command in read_commands(script, merge=True)] == [name]
