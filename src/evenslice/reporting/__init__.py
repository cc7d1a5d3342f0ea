"""Figures, tables and the page. They read only the result tables."""
