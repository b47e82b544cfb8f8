"""The working parts of the two conversions: `payload` and `statements` for hlir, the rest for sched."""
