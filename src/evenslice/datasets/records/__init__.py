"""The stored records, and those of them that a plan uses."""
