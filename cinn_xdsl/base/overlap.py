"""Whether two arrays share memory."""

from __future__ import annotations

from typing import Any

import numpy as np

# Deciding whether two strided arrays overlap can take very long. Past this effort they are taken to.
_MOST_WORK = 100_000


def overlap(a: Any, b: Any) -> bool:
    """Anything but NumPy's arrays is taken not to."""
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray) or not np.may_share_memory(a, b):
        return False
    try:
        return np.shares_memory(a, b, _MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
