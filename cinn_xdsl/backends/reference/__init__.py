"""The `reference` target: it runs IR in NumPy, as a check on compiled code. Start at `evaluator`."""
