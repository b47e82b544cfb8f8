"""A GPU on the host, which runs CUDA C and checks every access. `docs/simulator.md` describes it."""

from cinn_xdsl.runtime.cuda.simulator.device import Simulator as Simulator, simulator as simulator
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError as SimulationError
