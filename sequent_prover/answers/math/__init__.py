"""Compares mathematical answers: `notation`, `prose` and `grammar` read one, and `compare` judges two.

An answer is parsed and never executed. All but `notation` runs in the sandbox.
"""
