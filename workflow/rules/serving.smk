building = pipeline.jobs_making(paths.artifact("bundles"))


rule build_served:
    """Calibrate an arm's model on the validation records, and pack it into one file."""
    input:
        checkpoints=building.needs,
    output:
        model_artifact=building.output,
    log:
        paths.log("build_served"),
    priority: 2
    localrule: pipeline.in_batch_job
    threads: building.threads
    resources:
        **building.gpu_resources,
        mem_mb=building.memory,
        runtime=building.minutes,
    params:
        step=building.step("serving.build_served"),
        label=building.label,
    message:
        "Calibrating: {params.label}"
    shell:
        "{params.step} {output.model_artifact:q} {log:q}"
