training = pipeline.jobs_making(paths.artifact("checkpoints"))


rule train_slice:
    """Continue one shard's model over its next slice."""
    input:
        previous=training.needs,
    output:
        checkpoint=training.output,
    log:
        paths.log("train_slice"),
    group:
        training.group
    localrule: pipeline.in_batch_job
    threads: training.threads
    resources:
        **training.gpu_resources,
        mem_mb=training.memory,
        runtime=training.minutes,
    params:
        step=training.step("training.train_slice"),
        label=training.label,
    message:
        "Training: {params.label}"
    shell:
        "{params.step} {output.checkpoint:q} {log:q}"


scoring = pipeline.jobs_making(paths.artifact("scores"))


rule score_model:
    """Run one shard's last model over the validation and test records."""
    input:
        checkpoint=scoring.needs,
    output:
        scores=scoring.output,
    log:
        paths.log("score_model"),
    priority: 1
    group:
        scoring.group
    localrule: pipeline.in_batch_job
    threads: scoring.threads
    resources:
        **scoring.gpu_resources,
        mem_mb=scoring.memory,
        runtime=scoring.minutes,
    params:
        step=scoring.step("training.score_model"),
        label=scoring.label,
    message:
        "Scoring: {params.label}"
    shell:
        "{params.step} {output.scores:q} {log:q}"
