"""The Compute DSL."""
