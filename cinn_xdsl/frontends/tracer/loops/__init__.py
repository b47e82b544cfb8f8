"""`cinn.fori_loop` and `cinn.while_loop`: loops whose body is traced for all iterations at once.

`forms` has the two functions, and `carrying` traces a body until it knows what the loop must carry. That is
the `state`, and the memory that the body writes, which its `scope` notes. `aliases` and `effects` refuse what
would then differ from Python's loop.
"""

from cinn_xdsl.frontends.tracer.loops.forms import fori_loop as fori_loop, while_loop as while_loop
