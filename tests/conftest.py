import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from sequent_bench.scripted_server import serving
from sequent_bench.tokenizer import write_tokenizer
from sequent_prover.answers import checker
from sequent_prover.cli import main
from sequent_runtime import SolverPool
from tests.support.server import FaultyServer, logician

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(autouse=True, scope="module")
def no_lingering_checker():
    """`check_answer` keeps its workers for the life of the process, and other tests count workers."""
    yield
    if kept := checker._by_process.pop(os.getpid(), None):
        kept._close()


@pytest.fixture(scope="session")
def shared():
    """Real benchmark records and model-written scripts, which are not ours to distribute."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return folder


@pytest.fixture(scope="module")
async def solver(anyio_backend):
    """One worker, so that each script runs where the one before it did."""
    async with SolverPool(workers=1, timeout=10) as pool:
        yield pool


@pytest.fixture(scope="module")
async def reference(anyio_backend):
    async with SolverPool(workers=1, timeout=10, reference=True) as pool:
        yield pool


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("tokenizer"))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A Llama of two layers with random weights."""
    import transformers

    folder = write_tokenizer(tmp_path_factory.mktemp("tiny"))
    size = len(transformers.AutoTokenizer.from_pretrained(folder))
    config = transformers.LlamaConfig(
        vocab_size=size, hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4
    )
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture
def serve(tokenizer):
    """Starts a scripted server, whose address is its `url`."""
    with ExitStack() as stack:

        def start(write=logician, kind=FaultyServer, **options):
            server = kind(write, tokenizer, **options)
            server.url = stack.enter_context(serving(server))
            return server

        yield start


@pytest.fixture
def sequent(tmp_path, monkeypatch):
    """Runs the command line in `tmp_path`. With `fails`, gives the error message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)

    def invoke(*arguments, fails=False, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else result.stdout

    return invoke
