"""The automatic schedule for a GPU."""
