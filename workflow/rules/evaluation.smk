rule select_candidate:
    """Choose among a grid's candidates on the validation records."""
    input:
        scores=pipeline.inputs("selections"),
    output:
        selection=paths.artifact("selections"),
    log:
        paths.log("select_candidate"),
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("evaluation.select_candidate", "selection")


rule evaluate_ensemble:
    """Aggregate the shards' scores into predictions."""
    input:
        scores=pipeline.inputs("predictions"),
    output:
        predictions=paths.artifact("predictions"),
    log:
        paths.log("evaluate_ensemble"),
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("evaluation.evaluate_ensemble", "predictions")


rule compute_metrics:
    """Measure a study's errors, fairness and deletion costs."""
    input:
        predictions=pipeline.inputs("summaries"),
    output:
        summary=paths.artifact("summaries"),
    log:
        paths.log("compute_metrics"),
    wildcard_constraints:
        key="[^/]+",
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Measuring"
    shell:
        pipeline.command("evaluation.compute_metrics", "summary")


rule publish_results:
    """Point a study's fixed-name tables at the current plan."""
    input:
        summary=pipeline.study_inputs,
    output:
        **{table: paths.result("{study}", table) for table in paths.RESULT_TABLES},
    log:
        paths.run_log("publish_results.{study}"),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("evaluation.publish_results", "metrics")
