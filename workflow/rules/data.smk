rule extract_features:
    """Run a frozen backbone over the records, once for all arms."""
    input:
        records=inputs.of("features"),
    output:
        features=paths.artifact("features"),
    log:
        paths.log("extract_features"),
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 120 * attempt,
    params:
        step=pipeline.step("data.extract_features", libraries="torch"),
    message:
        "Extracting features"
    shell:
        "{params.step} {output.features:q} {log:q}"
