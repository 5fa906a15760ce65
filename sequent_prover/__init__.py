"""The method: problems, the agent, grading, curation, metrics and recipes."""
