"""What every layer shares, the runtime included. Nothing here imports xDSL."""
