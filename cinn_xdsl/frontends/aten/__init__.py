"""Reads the graphs of ATen ops that AOTAutograd makes. `mappers` has the op mappers."""
