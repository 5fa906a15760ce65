"""`sequent-bench box`: the real scheduler over eight simulated GPUs, on a simulated clock."""
