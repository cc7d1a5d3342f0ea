localrules:
    select_candidate,
    evaluate_ensemble,
    compute_metrics,
    publish_results,


rule select_candidate:
    """Choose among a grid's candidates on the validation records."""
    input:
        scores=pipeline.inputs("selections"),
    output:
        selection=paths.artifact("selections"),
    log:
        paths.log("select_candidate"),
    priority: 1
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("select_candidate", "selection")


rule evaluate_ensemble:
    """Aggregate the shards' scores into predictions."""
    input:
        scores=pipeline.inputs("predictions"),
    output:
        predictions=paths.artifact("predictions"),
    log:
        paths.log("evaluate_ensemble"),
    priority: 1
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("evaluate_ensemble", "predictions")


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
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("compute_metrics", "summary")


rule publish_results:
    """Point a study's fixed-name tables at the current plan."""
    input:
        summary=pipeline.study_inputs,
    output:
        stamp=pipeline.stamp("results/{study}"),
        tables=[paths.result("{study}", table) for table in paths.RESULT_TABLES],
    log:
        paths.run_log("publish_results.{study}"),
    conda:
        ENVIRONMENT
    shell:
        pipeline.command("publish_results", "stamp")
