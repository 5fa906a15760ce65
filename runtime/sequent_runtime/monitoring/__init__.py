"""What a run is doing: its counters, a snapshot of them, and the live view of that."""
