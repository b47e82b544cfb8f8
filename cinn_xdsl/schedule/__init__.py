"""Schedule primitives, and the automatic schedules that are built from them."""
