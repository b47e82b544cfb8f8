"""The parts of `scripts/fuzz.py`. They use the generators and the files under `tests`."""

import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2] / "tests"
sys.path.insert(0, str(TESTS))
