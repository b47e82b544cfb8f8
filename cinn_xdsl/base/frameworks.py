"""Imports the frameworks that run foreign ops."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any


def import_framework(package: str) -> Any:
    if package == "onnxruntime" and package not in sys.modules:
        # Otherwise its import starts a thread, for which the exit of a forked child waits for ever.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module(package)
