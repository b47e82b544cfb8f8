"""The meaning of every elementwise operation, written once for all back ends.

A back end implements the primitives of `emitter.Emitter`. It then gets the operations of `table.apply`,
the conversions of `casts.cast` and the reducers of `reducers.combine`.
"""
