"""Recipes: every stage from problems to an evaluated student, in one TOML file. Shipped ones lie here."""
