"""The kernels that users register for `hlir.custom_call`.

`registry` chooses among them. `kernels` has what they share, `modules` those that we compile, and `natives`
those in C or CUDA.
"""
