"""Proposes scripts for the tuner. Nothing here compiles or times: the caller reports how each one did."""
