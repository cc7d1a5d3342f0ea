rule plan:
    """Read the data, work out every job, and erase what held a deleted record."""
    input:
        inputs.plan,


rule train:
    """Train every checkpoint."""
    input:
        inputs.checkpoints,


rule evaluate:
    """Write the tables under results/."""
    input:
        inputs.results,


rule figures:
    """Draw reports/figures/."""
    input:
        inputs.figures,


rule report:
    """Write reports/index.html."""
    input:
        inputs.report,


rule serve:
    """Build served/ alone."""
    input:
        inputs.served,
        inputs.checkpoints,
