"""The hlir, sched and loop dialects."""
