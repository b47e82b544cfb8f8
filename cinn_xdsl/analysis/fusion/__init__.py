"""What a group of hlir ops would be as one kernel.

`instances` finds at which index each op is needed, over iteration variables that `variables` factorises
and identifies. `stages` picks the instances that become statements, `nesting` arranges those in a tree of
loops, and `plan` puts a price on it. The fusion passes and the conversion to sched all use its `Plan`.
"""
