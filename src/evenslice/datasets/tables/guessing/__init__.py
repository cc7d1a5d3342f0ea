"""Infers a new table's schema: each column's type, role and notation."""
