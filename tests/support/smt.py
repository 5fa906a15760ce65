"""The `z3` program as an oracle, and scripts that several tests need."""

import subprocess

from sequent_bench.solver.baselines import z3_program
from sequent_bench.solver.families import pigeons

SAT = "(declare-const x Int) (assert (> x 0)) (check-sat)"
UNSAT = "(declare-const x Int) (assert (> x x)) (check-sat)"


def z3_output(script, *flags):
    done = subprocess.run([z3_program(), "-in", *flags], input=script.encode(), capture_output=True)
    return done.stdout.decode(errors="replace")


def z3_verdicts(script, *flags):
    return [line for line in z3_output(script, *flags).splitlines() if line in ("sat", "unsat", "unknown")]


ENDLESS = pigeons(14)
# Z3 looks at no clock while it multiplies.
SQUARINGS = (
    "(define-fun n0 () Int 3)"
    + "".join(f"(define-fun n{i + 1} () Int (* n{i} n{i}))" for i in range(34))
    + "(assert (> n34 0)) (check-sat)"
)
GREEDY = (
    "(declare-const a (_ BitVec 20000)) (declare-const b (_ BitVec 20000))"
    "(assert (= (bvmul a b) (bvadd a (_ bv7 20000)))) (assert (bvugt (bvmul a a) b)) (check-sat)"
)
