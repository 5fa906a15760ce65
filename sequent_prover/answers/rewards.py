"""The rules as a reward function for other trainers."""

from collections.abc import Mapping, Sequence
from typing import Any

from sequent_prover.answers.checker import check_answer


def trl_reward(completions: Sequence[Any], answer: Sequence[object], **columns: Any) -> list[float]:
    """For `GRPOTrainer(reward_funcs=...)`. The data set needs an `answer` column, and may have `question`."""
    texts = [each if isinstance(each, str) else each[-1].get("content") or "" for each in completions]
    questions = columns.get("question") or [""] * len(texts)
    return [
        float(bool(check_answer(str(gold), text, question)))
        for gold, text, question in zip(answer, texts, questions, strict=True)
    ]


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: object,
    extra_info: Mapping[str, Any] | None = None,
    **_: Any,
) -> float:
    """With the signature of verl's `custom_reward_function`."""
    return float(bool(check_answer(str(ground_truth), solution_str, (extra_info or {}).get("question", ""))))
