"""Facts about the IR. An analysis never changes it."""
