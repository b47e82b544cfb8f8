"""The objects behind the public names of `cinn_xdsl`."""
