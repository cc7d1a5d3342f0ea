extracting = pipeline.jobs_making(paths.artifact("features"))


rule extract_features:
    """Run a frozen backbone or a sentence encoder over the records, once for all arms."""
    input:
        records=extracting.needs,
    output:
        features=extracting.output,
    log:
        paths.log("extract_features"),
    localrule: pipeline.in_batch_job
    threads: extracting.threads
    resources:
        **extracting.gpu_resources,
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 120 * attempt,
    params:
        step=extracting.step("data.extract_features"),
    message:
        "Extracting features"
    shell:
        "{params.step} {output.features:q} {log:q}"
