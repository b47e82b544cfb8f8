"""The automatic schedule for a CPU. `automatic.py` gives the steps in order."""
