"""The workloads as each peer runs them best. A peer may have several forms of one, and its fastest counts."""
