"""Turns runs into training data: gold traces for SFT, and gold against the rest for DPO."""
