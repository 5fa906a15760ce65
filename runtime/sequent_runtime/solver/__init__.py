"""Z3 in the sandbox: `pool` is the parent's side, and `job` is where a worker starts."""
