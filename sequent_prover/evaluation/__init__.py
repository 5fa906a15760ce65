"""Scores stored runs: `facts` reads episodes, `metrics` scores problems, and `intervals` resamples them."""
