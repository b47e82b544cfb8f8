"""The simulator's own error."""

from cinn_xdsl.base.errors import CinnError


class SimulationError(CinnError):
    """A kernel or the host code broke one of CUDA's rules. A GPU might have let it pass."""
