rule infer_schema:
    """At the first reading of a table in parts, infer each column's role and type."""
    output:
        schema=paths.inferred_schema("{dataset}", f"{paths.RUN}/{{run}}"),
    log:
        paths.run_log("infer_schema.{run}.{dataset}"),
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 60 * attempt,
    params:
        step=pipeline.step("exports.infer_schema"),
    message:
        "Examining columns"
    shell:
        "{params.step} {output.schema:q} {log:q}"


rule read_parts:
    """Read some of a table's new parts, and drop the forgotten."""
    input:
        schema=inputs.schema,
    output:
        done=paths.parts_read("{dataset}", "{number}", f"{paths.RUN}/{{run}}"),
    log:
        paths.run_log("read_parts.{run}.{dataset}.{number}"),
    wildcard_constraints:
        number="[0-9]+",
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    params:
        step=pipeline.step("exports.read_parts"),
    message:
        "Reading parts"
    shell:
        "{params.step} {output.done:q} {log:q}"


rule read_export:
    """Store a source's surviving rows in the one record format, unless it looks cut or broken."""
    input:
        parts=inputs.parts,
    output:
        outcome=paths.export("{dataset}", f"{paths.RUN}/{{run}}"),
    log:
        paths.run_log("read_export.{run}.{dataset}"),
    localrule: True
    params:
        step=pipeline.step("exports.read_export"),
    message:
        "Reading records"
    shell:
        "{params.step} {output.outcome:q} {log:q}"


rule judge_export:
    """Train the served models on a new export, and hold it back if one is clearly worse."""
    input:
        outcome=paths.export("{dataset}", f"{paths.RUN}/{{run}}"),
    output:
        verdict=paths.verdict("{dataset}", f"{paths.RUN}/{{run}}"),
    log:
        paths.run_log("judge_export.{run}.{dataset}"),
    threads: pipeline.trial_threads
    resources:
        **pipeline.gpus,
        mem_mb=pipeline.trial_memory,
        runtime=pipeline.trial_minutes,
    params:
        step=pipeline.step("gate.judge_export"),
    message:
        "Trying the new export"
    shell:
        "{params.step} {output.verdict:q} {log:q}"
