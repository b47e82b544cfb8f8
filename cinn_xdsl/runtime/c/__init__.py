"""Builds generated C with the system's compiler, for the runtime to load as it does any object code."""

NATIVE_PARAMETERS = "const cinn_array *, int64_t, const cinn_array *, int64_t"
"""Of a function of `base.natives`."""
