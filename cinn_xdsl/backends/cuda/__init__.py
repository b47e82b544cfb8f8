"""Translates `loop` into CUDA C."""
