"""What is inferred from a new table: its schema, and the settings that `init` proposes."""
