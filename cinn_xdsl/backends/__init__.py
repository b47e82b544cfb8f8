"""Back ends translate the IR. They decide nothing."""
