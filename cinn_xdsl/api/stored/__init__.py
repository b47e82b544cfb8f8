"""Programs as files: saved, pickled, or in the disk cache. Reading one imports no xDSL."""
