rule train_slice:
    """Continue one shard's model over its next slice."""
    input:
        previous=inputs.of("checkpoints"),
    output:
        checkpoint=paths.artifact("checkpoints"),
    log:
        paths.log("train_slice"),
    group:
        pipeline.bundle("checkpoints")
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=pipeline.memory("checkpoints"),
        runtime=pipeline.minutes("checkpoints"),
    params:
        step=pipeline.step("training.train_slice", libraries=None),
        label=pipeline.label,
    message:
        "Training: {params.label}"
    shell:
        "{params.step} {output.checkpoint:q} {log:q}"


rule score_model:
    """Run one shard's last model over the validation and test records."""
    input:
        checkpoint=inputs.of("scores"),
    output:
        scores=paths.artifact("scores"),
    log:
        paths.log("score_model"),
    priority: 1
    group:
        pipeline.bundle("scores")
    threads: pipeline.threads
    resources:
        **pipeline.gpus,
        mem_mb=pipeline.memory("scores"),
        runtime=pipeline.minutes("scores"),
    params:
        step=pipeline.step("training.score_model", libraries=None),
        label=pipeline.label,
    message:
        "Scoring: {params.label}"
    shell:
        "{params.step} {output.scores:q} {log:q}"
