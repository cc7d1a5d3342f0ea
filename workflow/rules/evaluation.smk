selecting = pipeline.jobs_making(paths.artifact("selections"))


rule select_candidate:
    """Choose among a grid's candidates on the validation records."""
    input:
        scores=selecting.needs,
    output:
        selection=selecting.output,
    log:
        paths.log("select_candidate"),
    priority: 1
    localrule: True
    params:
        step=selecting.step("evaluation.select_candidate"),
        label=selecting.label,
    message:
        "Choosing: {params.label}"
    shell:
        "{params.step} {output.selection:q} {log:q}"


evaluating = pipeline.jobs_making(paths.artifact("predictions"))


rule evaluate_ensemble:
    """Aggregate the shards' scores into predictions."""
    input:
        scores=evaluating.needs,
    output:
        predictions=evaluating.output,
    log:
        paths.log("evaluate_ensemble"),
    priority: 1
    localrule: True
    params:
        step=evaluating.step("evaluation.evaluate_ensemble"),
        label=evaluating.label,
    message:
        "Evaluating: {params.label}"
    shell:
        "{params.step} {output.predictions:q} {log:q}"


measuring = pipeline.jobs_making(paths.artifact("summaries"))


rule compute_metrics:
    """Measure a study's errors, fairness and deletion costs."""
    input:
        predictions=measuring.needs,
    output:
        summary=measuring.output,
    log:
        paths.log("compute_metrics"),
    wildcard_constraints:
        key="[^/]+",
    localrule: True
    params:
        step=measuring.step("evaluation.compute_metrics"),
        label=measuring.label,
    message:
        "Measuring: {params.label}"
    shell:
        "{params.step} {output.summary:q} {log:q}"


publishing = pipeline.jobs_making(paths.results_stamp("{study}", pipeline.stamps))


rule publish_results:
    """Write a study's tables under results/."""
    input:
        summary=publishing.needs,
    output:
        stamp=publishing.output,
    log:
        paths.run_log("publish_results.{study}"),
    localrule: True
    params:
        step=publishing.step("evaluation.publish_results"),
    message:
        "Writing the results"
    shell:
        "{params.step} {output.stamp:q} {log:q}"
