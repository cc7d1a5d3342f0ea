"""From the texts in a table's rows to numbers: hashed n-grams, or a frozen encoder's vectors."""
