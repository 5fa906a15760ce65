"""Training stages, each with its folder: `offline` has SFT and DPO, and `online` has GRPO."""
