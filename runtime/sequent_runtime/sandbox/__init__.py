"""A pool of confined, resource-limited worker processes. It knows nothing of what they compute."""
