rule read_export:
    """Read a source, drop the forgotten, and store the rest in the one record format."""
    output:
        outcome=paths.export("{dataset}", f"{paths.RUN}/{{run}}"),
    log:
        paths.run_log("read_export.{run}.{dataset}"),
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Reading records"
    shell:
        pipeline.command("data.read_export", "outcome")


rule extract_features:
    """Run a frozen backbone over the records, once for all arms."""
    input:
        records=pipeline.inputs("features"),
    output:
        features=paths.artifact("features"),
    log:
        paths.log("extract_features"),
    conda:
        ENVIRONMENT
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 120 * attempt,
    message:
        "Extracting features"
    shell:
        pipeline.command("data.extract_features", "features", "torch")
