checkpoint plan_jobs:
    """Name every job by the hash of what it depends on, and erase whatever no plan names."""
    input:
        exports=inputs.exports,
    output:
        planned=f"{paths.RUN}/{{run}}/planned.json",
    log:
        paths.run_log("plan_jobs.{run}"),
    localrule: True
    params:
        step=pipeline.step("planning.plan_jobs"),
    message:
        "Planning"
    shell:
        "{params.step} {output.planned:q} {log:q}"
