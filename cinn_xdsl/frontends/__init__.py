"""Front ends make hlir."""
