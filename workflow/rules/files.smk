# These make a target of each file that an earlier rule writes without declaring it. They must have
# no command: Snakemake then neither removes the file first nor makes a copy of it.


checkpoint await_files:
    """Only once a set of files is published can Snakemake see which of them have changed."""
    input:
        lambda wildcards: paths.published(wildcards.files),
    output:
        touch(paths.awaited("{files}")),


rule served_file:
    """A model in service. Snakemake removes an output if its job fails, but never a log."""
    input:
        inputs.file("served/{name}/{file}"),
    log:
        "served/{name}/{file}",
    wildcard_constraints:
        file=r"model\.safetensors|requirements\.txt",


rule result_file:
    """Which tables there are depends on the study."""
    input:
        inputs.file("results/{study}/{file}"),
    output:
        "results/{study}/{file}",
    wildcard_constraints:
        file=pipeline.result_names,


rule report_file:
    """Which figures and tables there are depends on the results."""
    input:
        inputs.file("reports/{file}"),
    output:
        "reports/{file}",
    wildcard_constraints:
        file=pipeline.report_names,


rule folder:
    """A folder's time does not follow its files, so one that is asked for is refused."""
    input:
        inputs.refuse_folder,
    output:
        "{folder}",
    wildcard_constraints:
        folder=pipeline.folders,
