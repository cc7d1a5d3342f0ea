inferring = pipeline.jobs_making(paths.inferred_schema("{dataset}", pipeline.answers))


rule infer_schema:
    """At the first reading of a table in parts, infer each column's role and type."""
    output:
        schema=inferring.output,
    log:
        paths.run_log("infer_schema.{dataset}"),
    localrule: pipeline.in_batch_job
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 60 * attempt,
    params:
        step=inferring.step("exports.infer_schema"),
    message:
        "Examining columns"
    shell:
        "{params.step} {output.schema:q} {log:q}"


reading_parts = pipeline.jobs_making(paths.parts_read("{dataset}", "{number}", pipeline.answers))


rule read_parts:
    """Read some of a table's new parts, and drop the forgotten."""
    input:
        schema=reading_parts.needs,
    output:
        done=reading_parts.output,
    log:
        paths.run_log("read_parts.{dataset}.{number}"),
    wildcard_constraints:
        number="[0-9]+",
    localrule: pipeline.in_batch_job
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    params:
        step=reading_parts.step("exports.read_parts"),
    message:
        "Reading parts"
    shell:
        "{params.step} {output.done:q} {log:q}"


reading = pipeline.jobs_making(paths.export("{dataset}", pipeline.answers))


rule read_export:
    """Store a source's surviving rows in the one record format, unless it looks cut or broken."""
    input:
        parts=reading.needs,
    output:
        verdict=reading.output,
    log:
        paths.run_log("read_export.{dataset}"),
    localrule: True
    params:
        step=reading.step("exports.read_export"),
    message:
        "Reading records"
    shell:
        "{params.step} {output.verdict:q} {log:q}"


judging = pipeline.jobs_making(paths.verdict("{model}", pipeline.answers))


rule judge_export:
    """Hold a new export back if its model is clearly worse than the one in service."""
    input:
        model_artifacts=judging.needs,
    output:
        verdict=judging.output,
    log:
        paths.run_log("judge_export.{model}"),
    localrule: pipeline.in_batch_job
    threads: judging.threads
    resources:
        **judging.gpu_resources,
        mem_mb=judging.memory,
        runtime=judging.minutes,
    params:
        step=judging.step("exports.judge_export"),
        label=judging.label,
    message:
        "Judging the new export: {params.label}"
    shell:
        "{params.step} {output.verdict:q} {log:q}"
