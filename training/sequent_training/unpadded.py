"""Makes a model spend nothing on padding, and nothing on logits for tokens that are not in the loss.

TRL's three trainers all ask for log-probabilities through one call, with a padded batch, and get them in
chunks of the vocabulary. That call keeps its meaning here, so their losses are unchanged.
"""

from types import MethodType
from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.modeling_outputs import BaseModelOutputWithPast
from transformers.models.llama.modeling_llama import eager_attention_forward

IGNORED = -100

_ATTENTION = "sequent_packed"
_PACKABLE = ("llama", "qwen2", "qwen3")
"""In these, only attention mixes tokens. Any other model, such as Qwen3.5, gets its rows one by one."""
_SHORT_TRACE = 512


def _attend_within_traces(
    module: Any, query: Any, key: Any, value: Any, mask: None, *, lengths: list[int], **options: Any
) -> tuple[torch.Tensor, None]:
    outputs = []
    for q, k, v in zip(*(each.split(lengths, dim=2) for each in (query, key, value)), strict=True):
        size = q.size(2)
        if query.is_cpu and size <= _SHORT_TRACE:  # Plain products are the faster here, but take more memory.
            causal = torch.full((size, size), -torch.inf, dtype=value.dtype).triu(1)
            outputs.append(eager_attention_forward(module, q, k, v, causal, options["scaling"])[0])
        else:
            outputs.append(sdpa_attention_forward(module, q, k, v, None, scaling=options["scaling"])[0])
    return torch.cat(outputs, dim=1), None


transformers.AttentionInterface.register(_ATTENTION, _attend_within_traces)


def unpad(model: Any) -> None:
    """For a model to which a TRL trainer has added its fused head. A second call does nothing."""
    if hasattr(model, "get_base_model"):
        model = model.get_base_model()
    # A mixture of experts needs the padded batch for its balancing loss.
    if getattr(model, "unpadded", False) or hasattr(model.config.get_text_config(), "output_router_logits"):
        return
    model.unpadded = True
    packs = model.config.model_type in _PACKABLE and not getattr(model.config, "sliding_window", None)
    if packs:
        model.config._attn_implementation = _ATTENTION
    run_backbone, run_model = model.base_model.forward, model.forward

    def backbone(input_ids: Any, present: Any, scored: Any, **options: Any) -> BaseModelOutputWithPast:
        ids, lengths = input_ids[present][None], present.sum(1).tolist()
        if packs:
            positions = (present.cumsum(1) - 1)[present][None]
            rows = [run_backbone(input_ids=ids, position_ids=positions, lengths=lengths, use_cache=False)]
        else:
            rows = [run_backbone(input_ids=row, use_cache=False) for row in ids.split(lengths, dim=1)]
        hidden: Any = torch.cat([row.last_hidden_state for row in rows], dim=1)[:, scored[present]]
        return BaseModelOutputWithPast(last_hidden_state=hidden)

    def forward(self: Any, input_ids: Any, attention_mask: Any, labels: Any, **options: Any) -> Any:
        targets = labels[:, 1:] != IGNORED
        output = run_model(
            input_ids=input_ids,
            present=attention_mask.bool(),
            scored=torch.nn.functional.pad(targets, (0, 1)),
            shift_labels=labels[:, 1:][targets][None],
            fused_lm_head=True,
        )
        spread = {
            name: values.new_zeros(targets.shape).masked_scatter(targets, values[0])
            if values.dim()
            else values
            for name, values in output.items()
        }
        return type(output)(**spread)

    model.base_model.forward, model.forward = backbone, MethodType(forward, model)
