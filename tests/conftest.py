from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sequent_runtime import SolverPool

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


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
