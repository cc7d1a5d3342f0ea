checkpoint plan_jobs:
    """Name every job by the hash of what it depends on, and erase whatever no plan names."""
    input:
        exports=pipeline.exports,
    output:
        planned=f"{paths.RUN}/{{run}}/planned.json",
    log:
        paths.run_log("plan_jobs.{run}"),
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Planning"
    shell:
        pipeline.command("planning.plan_jobs", "planned")
