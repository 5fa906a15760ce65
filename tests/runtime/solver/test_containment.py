"""The allow-list and the kernel each hold alone."""

import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from sequent_runtime import SolverPool
from sequent_runtime.solver.context import Context, reset_options
from sequent_runtime.solver.policy import plan
from sequent_runtime.solver.session import Session
from tests.support.smt import SAT

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the kernel layer is Linux's")

BITS = "(declare-const b (_ BitVec 8)) (assert (bvult (bvmul b b) b)) "
FILE_SCRIPTS = [
    '(include "{path}")',
    '(|include| "{path}")',
    '(set-option :regular-output-channel "{path}") (echo "written")',
    '(set-option :diagnostic-output-channel "{path}") (no-such-command)',
    "(set-option :sat.drat.file |{path}|)" + BITS + "(check-sat)",
    "(set-option :SAT.DRAT.FILE |{path}|)" + BITS + "(check-sat)",
    BITS + "(check-sat-using (then simplify bit-blast (using-params sat :drat.file |{path}|)))",
    BITS + "(apply (then simplify bit-blast (! sat :drat.file |{path}|)))",
    '(check-sat-assuming (true) x (include "{path}"))',
]
SECRET = '(echo "the secret")\n'

UNVETTED = """
import sys
from sequent_runtime.sandbox import seccomp
from sequent_runtime.solver.context import Context
context = Context()
if sys.argv[2] == "confined":
    assert seccomp.confine()
sys.stdout.buffer.write(context.run(sys.argv[1].encode())[0])
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_text(SECRET)
    return tmp_path / "file"


def run_unvetted(script, confinement):
    return subprocess.run(
        [sys.executable, "-c", UNVETTED, script, confinement], capture_output=True, text=True
    )


@pytest.mark.parametrize("script", FILE_SCRIPTS)
def test_with_neither_layer_these_scripts_do_reach_the_file(script, file):
    output = run_unvetted(script.format(path=file), "free").stdout
    assert "the secret" in output or file.read_text() != SECRET


@pytest.mark.parametrize("script", FILE_SCRIPTS)
def test_the_allow_list_holds_alone(script, file):
    text = script.format(path=file).encode()
    reset_options(0)
    with closing(Context()) as context:
        session = Session(context, text)
        for step in plan(text):
            session.run(step)
    output = "".join(item.text for item in session.take_printed())
    assert output.startswith('(error "line 1')
    assert "the secret" not in output
    assert file.read_text() == SECRET


@on_linux
@pytest.mark.parametrize("script", FILE_SCRIPTS)
def test_the_kernel_holds_alone(script, file):
    done = run_unvetted(script.format(path=file), "confined")
    assert "Traceback" not in done.stderr
    assert "the secret" not in done.stdout
    assert file.read_text() == SECRET


@on_linux
@pytest.mark.parametrize(
    "action",
    [
        "open(path)",
        "os.unlink(path)",
        "os.truncate(path, 0)",
        "os.mkdir(path + '.new')",
        "socket.socket()",
        "socket.socketpair()",
        "os.fork()",
        "os.execv(sys.executable, ['python', '-V'])",
        "os.kill(os.getppid(), 0)",
        "resource.setrlimit(resource.RLIMIT_AS, resource.getrlimit(resource.RLIMIT_AS))",
    ],
)
def test_a_confined_process_can_only_compute(action, file):
    program = f"""
import os, resource, socket, sys
from sequent_runtime.sandbox import seccomp
path = sys.argv[1]
seccomp.confine()
try:
    {action}
except (PermissionError, ValueError):
    print("refused")
"""
    assert subprocess.run([sys.executable, "-c", program, file], capture_output=True).stdout == b"refused\n"


@on_linux
@pytest.mark.anyio
async def test_workers_are_confined_and_inherit_no_secret_or_file(monkeypatch, file):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hidden")
    earlier = set(psutil.Process().children())
    with file.open():
        async with SolverPool(workers=1) as pool:
            assert (await pool.solve(SAT)).status == "sat"
            assert pool.layers == ("allow-list", "kernel")
            (worker,) = set(psutil.Process().children()) - earlier
            assert "sk-hidden" not in str([worker.environ(), worker.cmdline()])
            assert str(file) not in str(worker.open_files())
            with open(f"/proc/{worker.pid}/status") as status:
                assert "Seccomp:\t2" in status.read()


@pytest.mark.anyio
async def test_without_the_kernel_layer_the_pool_runs_and_says_so(monkeypatch, capsys):
    from sequent_runtime.sandbox import process

    unsupported = "import sequent_runtime.sandbox.seccomp as s; s._AUDIT_ARCH.clear(); from "
    monkeypatch.setattr(process, "_BOOT", process._BOOT.replace("from ", unsupported))
    async with SolverPool(workers=1) as pool:
        assert (await pool.solve(SAT)).status == "sat"
        assert pool.layers == ("allow-list",)
    assert "only layer" in capsys.readouterr().err
