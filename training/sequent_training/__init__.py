"""TRL trainers over masked token sequences."""
