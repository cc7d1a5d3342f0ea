rule build_served:
    """Calibrate an arm's model on the validation records, and pack it into one file."""
    input:
        checkpoints=pipeline.inputs("bundles"),
    output:
        bundle=paths.artifact("bundles"),
    log:
        paths.log("build_served"),
    priority: 2
    conda:
        ENVIRONMENT
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=pipeline.memory("bundles"),
        runtime=pipeline.minutes("bundles"),
    params:
        libraries=pipeline.libraries("bundles"),
    message:
        "Calibrating"
    shell:
        pipeline.command("serving.build_served", "bundle", "{params.libraries}")


rule publish_served:
    """Replace served/<name>/ by its new version, in one rename."""
    input:
        bundle=pipeline.bundle_of,
    output:
        stamp=paths.published("{name}"),
    log:
        paths.run_log("publish_served.{name}"),
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("serving.publish_served", "stamp")
