"""The parts of `hlir-roll-loops`.

`listing` spells a block as tokens, `runs` finds where they repeat, and `recurrences` checks that a run is a
loop. `finding` chooses among the runs, `building` makes each an `hlir.for`, and `collecting` serves the ops
that read what its iterations left behind.
"""
