"""The Compute DSL, whose public names are in `cinn_xdsl.lang`.

A formula is run once, on `values`, and leaves a graph of `nodes`. `lowering` then checks the stages, has
`proofs` show that every access is in bounds, and writes the kernel with `nests` and `blocks`.
"""
