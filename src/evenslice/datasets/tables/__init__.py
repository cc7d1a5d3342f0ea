"""A table's cells: what each means, and the inputs that they make."""
