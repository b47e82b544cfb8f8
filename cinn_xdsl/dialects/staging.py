"""The mark of a kernel whose top-level nests are stages that nobody has grouped yet."""

STAGES_MARK = "stages"
"""A unit attribute of `sched.kernel`. The Compute DSL sets it, and `sched-split-kernels` takes it off."""
