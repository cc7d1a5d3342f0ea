"""The record of a folder: who asked to be forgotten, and what was done about it."""
