rule build_served:
    """Calibrate an arm's model on the validation records, and pack it into one file."""
    input:
        checkpoints=inputs.of("bundles"),
    output:
        bundle=paths.artifact("bundles"),
    log:
        paths.log("build_served"),
    priority: 2
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=pipeline.memory("bundles"),
        runtime=pipeline.minutes("bundles"),
    params:
        step=pipeline.step("serving.build_served", libraries=None),
        label=pipeline.label,
    message:
        "Calibrating: {params.label}"
    shell:
        "{params.step} {output.bundle:q} {log:q}"


rule publish_served:
    """Replace served/<name>/ by its new version, in one rename."""
    input:
        bundle=inputs.of_served,
    output:
        stamp=paths.published("served/{name}"),
    log:
        paths.run_log("publish_served.{name}"),
    priority: 2
    localrule: True
    params:
        step=pipeline.step("serving.publish_served"),
    shell:
        "{params.step} {output.stamp:q} {log:q}"
