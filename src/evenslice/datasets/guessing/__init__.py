"""What `init` proposes for a new table."""
