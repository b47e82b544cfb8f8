"""LLVM IR from the loop dialect."""
