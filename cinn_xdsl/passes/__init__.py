"""The passes, one to a file. `pipelines.py` gives their order."""
