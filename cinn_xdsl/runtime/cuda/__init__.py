"""Runs CUDA programs, on a card through the driver or in the simulator."""
