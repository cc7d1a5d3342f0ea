unlearning = pipeline.jobs_making(paths.artifact("checkpoints"))


rule unlearn_model:
    """Carry out a rehearsed deletion approximately, on one shard's last model."""
    input:
        parent=unlearning.needs,
    output:
        checkpoint=unlearning.output,
    log:
        paths.log("unlearn_model"),
    wildcard_constraints:
        key=rf"[0-9a-f]+\{paths.UNLEARNED}",
    group:
        unlearning.group
    localrule: pipeline.in_batch_job
    threads: unlearning.threads
    resources:
        **unlearning.gpu_resources,
        mem_mb=unlearning.memory,
        runtime=unlearning.minutes,
    params:
        step=unlearning.step("audit.unlearn_model"),
        label=unlearning.label,
    message:
        "Unlearning: {params.label}"
    shell:
        "{params.step} {output.checkpoint:q} {log:q}"


auditing = pipeline.jobs_making(paths.artifact("audits"))


rule audit_ensemble:
    """Find how sure an arm is of a rehearsal's records, before and after their deletion."""
    input:
        ensembles=auditing.needs,
    output:
        audit=auditing.output,
    log:
        paths.log("audit_ensemble"),
    localrule: pipeline.in_batch_job
    threads: auditing.threads
    resources:
        **auditing.gpu_resources,
        mem_mb=auditing.memory,
        runtime=auditing.minutes,
    params:
        step=auditing.step("audit.audit_ensemble"),
        label=auditing.label,
    message:
        "Auditing: {params.label}"
    shell:
        "{params.step} {output.audit:q} {log:q}"
