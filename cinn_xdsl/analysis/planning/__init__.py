"""The execution plan: what each step touches, what it waits for, what runs beside it, and where memory is."""
