"""Ways to read results: `ask`, `show`, `audit`, `regrade` and `report`."""
