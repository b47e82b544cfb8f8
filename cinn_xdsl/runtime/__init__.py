"""What runs compiled code. Nothing here imports xDSL."""
