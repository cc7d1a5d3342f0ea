rule unlearn_model:
    """Carry out a rehearsed deletion approximately, on one shard's last model."""
    input:
        parent=inputs.of("checkpoints"),
    output:
        checkpoint=paths.artifact("checkpoints"),
    log:
        paths.log("unlearn_model"),
    wildcard_constraints:
        key=rf"[0-9a-f]+\{paths.UNLEARNED}",
    group:
        pipeline.bundle("checkpoints")
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=pipeline.memory("checkpoints"),
        runtime=pipeline.minutes("checkpoints"),
    params:
        step=pipeline.step("audit.unlearn_model", libraries=None),
        label=pipeline.label,
    message:
        "Unlearning: {params.label}"
    shell:
        "{params.step} {output.checkpoint:q} {log:q}"


rule audit_ensemble:
    """Find how sure an arm is of a rehearsal's records, before and after their deletion."""
    input:
        ensembles=inputs.of("audits"),
    output:
        audit=paths.artifact("audits"),
    log:
        paths.log("audit_ensemble"),
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=pipeline.memory("audits"),
        runtime=pipeline.minutes("audits"),
    params:
        step=pipeline.step("audit.audit_ensemble", libraries=None),
        label=pipeline.label,
    message:
        "Auditing: {params.label}"
    shell:
        "{params.step} {output.audit:q} {log:q}"
