"""Deletion lists, erasure, receipts and verification."""
