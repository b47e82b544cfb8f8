"""Exact answers about sets of integer points, from isl. Import it only where `Ranges` has no answer."""
