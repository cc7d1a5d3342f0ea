# These make a target of each file that a run publishes. They must have no command:
# Snakemake then neither removes the file first nor makes a copy of it.


rule served_file:
    """A model in service. Snakemake removes an output if its job fails, but never a log."""
    input:
        pipeline.file("served/{name}/{file}"),
    log:
        "served/{name}/{file}",
    wildcard_constraints:
        name=pipeline.served_names,
        file=r"model\.safetensors|requirements\.txt",


rule result_file:
    """Which tables there are depends on the study."""
    input:
        pipeline.file("results/{study}/{file}"),
    output:
        "results/{study}/{file}",
    wildcard_constraints:
        study=pipeline.studies,
        file=pipeline.result_names,


rule report_file:
    """Which figures and tables there are depends on the results."""
    input:
        pipeline.file("reports/{file}"),
    output:
        "reports/{file}",
    wildcard_constraints:
        file=pipeline.report_names,


rule folder:
    """A folder's time does not follow its files, so one that is asked for is refused."""
    input:
        pipeline.refuse_folder,
    output:
        "{folder}",
    wildcard_constraints:
        folder=pipeline.folders,
