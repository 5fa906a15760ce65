"""What a dry run says of GPU memory."""

from collections.abc import Iterator

from sequent_prover.recipes.recipe import Recipe
from sequent_runtime.errors import UserError
from sequent_runtime.serving.settings import ServeSettings
from sequent_training.memory import gigabytes, read_shape
from sequent_training.settings import TrainSettings

_PAPER_TRACE = 20_000


def memory_lines(recipe: Recipe) -> Iterator[str]:
    if not (shape := read_shape(recipe.student.model)):
        yield "No estimate of GPU memory: the student has no config.json here, and no size in its name"
        return
    basis = "the size in its name" if shape.guessed else "its config.json"
    yield f"\nGPU memory for {recipe.student.model}, by arithmetic from {basis}, and never checked on a GPU:"
    gpus, tp = _count(recipe.machine.gpus), recipe.serve.tp if recipe.serve else 1
    yield f"  serving: {2 * shape.parameters / tp / 2**30:.1f} GB of weights on each GPU, and then the cache"
    usual = min(
        shape.context or _PAPER_TRACE,
        _PAPER_TRACE,
        recipe.episode.max_turns * recipe.eval.sampling.max_tokens,
    )
    stages: list[tuple[str, TrainSettings, int, int]] = []
    if recipe.teacher:
        stages.append(("sft", recipe.sft, recipe.sft.max_length or usual, gpus))
    if recipe.dpo:
        stages.append(("dpo", recipe.dpo, 2 * (recipe.dpo.max_length or usual), gpus))
    if grpo := recipe.grpo:
        training = gpus - _count(grpo.rollout_gpus) if grpo.rollout_gpus else gpus
        grpo.batches_an_update(max(1, training))
        stages.append(("grpo", grpo, grpo.max_tokens if recipe.no_solver else usual, max(1, training)))
    for name, settings, tokens, count in stages:
        tokens *= settings.batch_size
        reference = bool(name == "grpo" and grpo and grpo.beta)
        size = gigabytes(shape, settings, recipe.machine, count, tokens, reference=reference)
        yield f"  {name}: {size:.0f} GB on each of {count}, with {tokens:,} tokens in a batch"


def _count(gpus: str) -> int:
    try:
        return len(ServeSettings(gpus=gpus).gpu_groups())
    except UserError:
        if gpus != "all":
            raise
        return 1
