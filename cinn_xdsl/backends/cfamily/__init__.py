"""What the C and CUDA back ends share: the text of expressions, and of the functions that hold them."""
