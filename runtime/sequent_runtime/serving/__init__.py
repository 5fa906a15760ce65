"""Starts SGLang on a machine's GPUs, and takes it down again."""
