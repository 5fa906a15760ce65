import pytest

from sequent_runtime.messages import Message
from sequent_runtime.models import embedded
from sequent_runtime.models.base import Sampling
from sequent_runtime.tasks import task_group

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def exact_arithmetic(monkeypatch):
    monkeypatch.setattr(embedded, "fast_bf16", lambda: False)


async def sampled(model, requests):
    found = {}

    async def ask(question, seed):
        conversation = model.converse([])
        await conversation.reply([Message("user", question)], seed, model.lanes[0])
        found[question, seed] = conversation.tokens()

    async with task_group() as tasks:
        for request in requests:
            tasks.start_soon(ask, *request)
    return found


async def test_a_padded_batch_decodes_as_transformers_does_one_by_one(tiny_model):
    import torch

    async with embedded.open_embedded(str(tiny_model), Sampling(temperature=0, max_tokens=12), None) as model:
        found = await sampled(model, [("a" + " b c" * length, 0) for length in (0, 3, 20)])
    network = embedded.load_network(str(tiny_model), torch.float32)
    for tokens in found.values():
        prompt = torch.tensor([tokens.ids[: tokens.mask.index(1)]])
        expected = network.generate(prompt, do_sample=False, max_new_tokens=12, eos_token_id=None)
        assert tokens.ids == expected[0].tolist()[: len(tokens.ids)]


async def test_a_seed_gives_the_same_turn_in_any_batch(tiny_model):
    sampling = Sampling(temperature=1, top_p=0.9, top_k=50, max_tokens=10)
    async with embedded.open_embedded(str(tiny_model), sampling, None) as model:
        together = await sampled(model, [("a", 1), ("a", 2), ("a longer one", 1)])
        alone = await sampled(model, [("a", 1)])
    assert alone["a", 1] == together["a", 1] != together["a", 2]
