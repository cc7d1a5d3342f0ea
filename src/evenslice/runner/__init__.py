"""Runs the steps: the glue to Snakemake, fork servers, progress, locks and GPU claims."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the workflow inside the package; a checkout has it at its root.
PIPELINE = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parent.parent
# For the `module` statement of a user's own Snakefile.
SNAKEFILE = str(PIPELINE / "workflow" / "Snakefile")
