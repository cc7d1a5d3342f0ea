# The rules are in workflow/. Add your own below, as docs/reference/pipeline.md shows.
module evenslice:
    snakefile:
        "workflow/Snakefile"
    config:
        config


use rule * from evenslice
