rule select_candidate:
    """Choose among a grid's candidates on the validation records."""
    input:
        scores=inputs.of("selections"),
    output:
        selection=paths.artifact("selections"),
    log:
        paths.log("select_candidate"),
    priority: 1
    localrule: True
    params:
        step=pipeline.step("evaluation.select_candidate"),
        label=pipeline.label,
    message:
        "Choosing: {params.label}"
    shell:
        "{params.step} {output.selection:q} {log:q}"


rule evaluate_ensemble:
    """Aggregate the shards' scores into predictions."""
    input:
        scores=inputs.of("predictions"),
    output:
        predictions=paths.artifact("predictions"),
    log:
        paths.log("evaluate_ensemble"),
    priority: 1
    localrule: True
    params:
        step=pipeline.step("evaluation.evaluate_ensemble"),
        label=pipeline.label,
    message:
        "Evaluating: {params.label}"
    shell:
        "{params.step} {output.predictions:q} {log:q}"


rule compute_metrics:
    """Measure a study's errors, fairness and deletion costs."""
    input:
        predictions=inputs.of("summaries"),
    output:
        summary=paths.artifact("summaries"),
    log:
        paths.log("compute_metrics"),
    wildcard_constraints:
        key="[^/]+",
    localrule: True
    params:
        step=pipeline.step("evaluation.compute_metrics"),
        label=pipeline.label,
    message:
        "Measuring: {params.label}"
    shell:
        "{params.step} {output.summary:q} {log:q}"


rule publish_results:
    """Point a study's fixed-name tables at the current plan."""
    input:
        summary=inputs.of_results,
    output:
        stamp=paths.published("results/{study}"),
    log:
        paths.run_log("publish_results.{study}"),
    localrule: True
    params:
        step=pipeline.step("evaluation.publish_results"),
    shell:
        "{params.step} {output.stamp:q} {log:q}"
