"""The tactics of the automatic schedule for a GPU."""
