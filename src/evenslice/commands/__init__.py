"""The commands of the `evenslice` program, one a file."""
