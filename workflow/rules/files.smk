# These make a target of each file that a run publishes. They must have no command:
# Snakemake then neither removes the file first nor makes a copy of it.


rule served_file:
    """A file of a model in service. It is a log, since Snakemake removes a failed job's outputs."""
    input:
        pipeline.file("served/{name}/{file}"),
    log:
        "served/{name}/{file}",
    wildcard_constraints:
        name=pipeline.served_names,
        file=r"model\.safetensors|requirements\.txt",


rule result_file:
    """Any of a study's tables. Which ones there are depends on the study."""
    input:
        pipeline.file("results/{study}/{file}"),
    output:
        "results/{study}/{file}",
    wildcard_constraints:
        study=pipeline.studies,
        file=pipeline.result_names,


rule report_file:
    """The page, or any of its figures and tables. Which ones there are depends on the results."""
    input:
        pipeline.file("reports/{file}"),
    output:
        "reports/{file}",
    wildcard_constraints:
        file=pipeline.report_names,


rule folder:
    """Refuse a folder as a target or an input, since its time does not follow its files."""
    input:
        pipeline.refuse_folder,
    output:
        "{folder}",
    wildcard_constraints:
        folder=pipeline.folders,
