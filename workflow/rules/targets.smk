rule plan:
    """Read the data, work out every job, and erase what held a deleted record."""
    input:
        pipeline.target("plan"),


rule train:
    """Train every checkpoint."""
    input:
        pipeline.target("train"),


rule evaluate:
    """Write the tables under results/."""
    input:
        pipeline.target("evaluate"),


rule figures:
    """Draw reports/figures/."""
    input:
        pipeline.target("figures"),


rule report:
    """Write reports/index.html."""
    input:
        pipeline.target("report"),


rule serve:
    """Build served/ alone."""
    input:
        pipeline.target("serve"),
