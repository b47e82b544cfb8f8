"""The kinds of work that `soak.py` repeats."""
