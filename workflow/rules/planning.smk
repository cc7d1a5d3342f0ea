localrules:
    synthesize_imbalance,
    assign_shards,
    plan_jobs,
    erase_stale,


rule synthesize_imbalance:
    """Draw each repeat's training sample."""
    input:
        records=pipeline.early_inputs("samples"),
    output:
        samples=paths.artifact("samples"),
    log:
        paths.log("synthesize_imbalance"),
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("synthesize_imbalance", "samples")


rule assign_shards:
    """Place each sample's records in the shards and slices of each arm."""
    input:
        samples=pipeline.early_inputs("assignments"),
    output:
        assignments=paths.artifact("assignments"),
    log:
        paths.log("assign_shards"),
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("assign_shards", "assignments")


rule plan_jobs:
    """Name every later job by the hash of what it depends on."""
    input:
        assignments=pipeline.plan_inputs,
    output:
        plan=pipeline.plan_file,
    log:
        paths.run_log("plan_jobs"),
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("plan_jobs", "plan")


checkpoint erase_stale:
    """Where a record has left, erase all that the plan does not name. Training waits for this."""
    input:
        plan=ancient(pipeline.plan_file),
    output:
        stamp=pipeline.stamp("erase"),
    log:
        paths.run_log("erase_stale"),
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("erase_stale", "stamp")
