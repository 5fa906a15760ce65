"""`sequent-bench solver`: the Z3 pool beside its baselines."""
