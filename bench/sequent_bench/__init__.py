"""The bench suite: each part of the product, timed beside its baselines."""
