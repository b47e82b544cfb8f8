"""A tensor compiler after Baidu's CINN, in Python on xDSL."""
