rule plan:
    """Read the data, work out every job, and erase what held a deleted record."""
    input:
        pipeline.plan_file,


rule train:
    """Train every checkpoint."""
    input:
        pipeline.all_checkpoints,


rule evaluate:
    """Write the tables under results/."""
    input:
        pipeline.published,


rule figures:
    """Draw reports/figures/."""
    input:
        pipeline.figures,


rule report:
    """Write reports/index.html."""
    input:
        pipeline.report,


rule serve:
    """Build served/ alone."""
    input:
        pipeline.served,
        pipeline.all_checkpoints,
