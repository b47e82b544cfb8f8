"""`cinn.Schedule`: the primitives, for a user who holds names."""

from cinn_xdsl.api.scheduling.schedule import Schedule as Schedule
