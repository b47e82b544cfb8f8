"""The `loop` stage as one file of C and its header: portable, or with SIMD vectors and OpenMP."""
