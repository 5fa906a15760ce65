"""Whether an episode's solver calls back its answer. `weigh.weigh_evidence` is the way in.

A check counts if it is grounded in the problem, is not vacuous, and fits the answer. None of that shows
that a script means what the problem means.
"""
