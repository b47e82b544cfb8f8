"""`cinn.jit`. Start at `jitted`, which finds or compiles a version of the function for each call."""
