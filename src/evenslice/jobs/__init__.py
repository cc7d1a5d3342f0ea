"""The thin layer between Snakemake's rules and the pure stages. Only it reads and writes files."""
