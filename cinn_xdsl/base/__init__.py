"""What every layer shares, the runtime included. Nothing here imports xDSL."""

import time

IMPORTED_NS = time.time_ns()
"""A file of the package that has changed since may not be the code that runs."""
