"""TinyV: a small model for the answers that the rules leave undecided, and the means to make your own."""
