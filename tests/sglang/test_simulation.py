"""The simulated rank and a real one get the same requests, and must cache, queue and retract alike."""

import asyncio
import random

import aiohttp
import anyio
import pytest
from huggingface_hub import snapshot_download

from sequent_bench.box.clock import simulate
from sequent_bench.box.engine import Engine, Gpu, Request
from sequent_runtime.tasks import background

pytestmark = pytest.mark.sglang

CACHE = 1024


class Real:
    def __init__(self, url):
        self.url, self.segments = url, {}

    async def generate(self, path, tokens):
        ids = []
        for name, length in path:
            known = self.segments.setdefault(name, [])
            known += [
                random.Random(f"{name}{len(known) + n}").randrange(100, 40_000)
                for n in range(length - len(known))
            ]
            ids += known[:length]
        # Not `ignore_eos`, under which the server reserves all of a request's tokens.
        parameters = {"max_new_tokens": tokens, "temperature": 0, "logit_bias": {"0": -100, "2": -100}}
        reply = await self.call("POST", "generate", {"input_ids": ids, "sampling_params": parameters})
        assert len(reply["output_ids"]) == tokens
        known += reply["output_ids"]
        return reply["meta_info"]["cached_tokens"], reply["meta_info"]["num_retractions"]

    async def queue(self):
        (load,) = (await self.call("GET", "v1/loads"))["loads"]
        return load["num_running_reqs"], load["num_waiting_reqs"]

    async def call(self, method, path, body=None):
        async with aiohttp.request(method, f"{self.url}/{path}", json=body) as response:
            return await response.json()


class Simulated:
    def __init__(self):
        self.engine = Engine(Gpu(CACHE, step=0.03, context_token=0, decode_token=0.005, prefill_token=0.0015))

    async def generate(self, path, tokens):
        await self.engine.generate(request := Request(path, tokens, tokens))
        return request.cached_tokens, request.retractions

    async def queue(self):
        load = self.engine.load()
        return load.num_running_reqs, load.num_waiting_reqs


@pytest.fixture(scope="module")
def both(start_sglang):
    model = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )

    def play(scenario):
        async def simulated():
            rank = Simulated()
            async with background() as tasks:
                tasks.start_soon(rank.engine.run)
                return await scenario(rank)

        results = asyncio.run(scenario(Real(server.url))), simulate(simulated)
        print("real and simulated:", *results)
        return results

    with start_sglang(model, context=CACHE, cache=CACHE) as (server,):
        yield play


def test_cache(both):
    async def scenario(rank):
        shared = [("system", 100), ("problem", 50)]
        paths = [
            [*shared, ("first", 10)],
            [*shared, ("first", 40)],  # Its next turn.
            [*shared, ("second", 10)],  # Another sample.
            [("system", 100), ("other problem", 860)],  # Evicts all but the system prompt.
            [*shared, ("first", 70)],
        ]
        return [(await rank.generate(path, 20))[0] for path in paths]

    real, simulated = both(scenario)
    assert real[:4] == pytest.approx(simulated[:4], abs=1)
    assert real[4] == pytest.approx(simulated[4], abs=50)  # SGLang evicts whole nodes, and we evict tokens.


async def crowd(rank, name, count, prompt, tokens):
    requests = asyncio.gather(*(rank.generate([(f"{name}{n}", prompt)], tokens) for n in range(count)))
    most_running = most_waiting = 0
    while not requests.done():
        await anyio.sleep(0.2)
        running, waiting = await rank.queue()
        most_running, most_waiting = max(most_running, running), max(most_waiting, waiting)
    return most_running, most_waiting, sum(retractions for _, retractions in await requests)


def test_queue(both):
    real, simulated = both(lambda rank: crowd(rank, "queued", 8, prompt=250, tokens=40))
    assert (real[0], real[2]) == (simulated[0], simulated[2]) == (3, 0)
    assert min(real[1], simulated[1]) >= 5


def test_retraction(both):
    real, simulated = both(lambda rank: crowd(rank, "growing", 8, prompt=16, tokens=200))
    assert real[0] == pytest.approx(simulated[0], abs=1)
    assert real[2] == pytest.approx(simulated[2], abs=1)
    assert min(real[2], simulated[2]) >= 1
