"""Models, methods and one step loop. Takes plain dataclasses and knows nothing of Snakemake."""
