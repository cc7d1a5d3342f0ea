from pathlib import Path

from snakemake.utils import min_version

from evenslice.runner.pipeline import Pipeline
from evenslice.store import paths

min_version("9.27")

# Validates config.yaml, or the --configfile.
pipeline = Pipeline(workflow, checkpoints)
ENVIRONMENT = str(Path(workflow.basedir, "envs", "environment.yaml"))


report: "workflow/captions/workflow.rst"


wildcard_constraints:
    dataset="[^/_][^/]*",
    study="[^/]+",
    key="[0-9a-f]+",
    name="[^/]+",
    run="current|preview",


onstart:
    pipeline.start()


onsuccess:
    pipeline.finish()


onerror:
    pipeline.finish(has_failed=True)


rule all:
    input:
        pipeline.report,
        pipeline.all_checkpoints,


include: "workflow/rules/targets.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/planning.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/audit.smk"
include: "workflow/rules/serving.smk"
include: "workflow/rules/reporting.smk"
