"""What `init` proposes for a new table: its settings, and what the user should look at."""
