"""`evenslice run`: Snakemake, on the workflow that the package carries."""

import sys
from collections.abc import Sequence
from pathlib import Path

from evenslice.config.loading import load_settings
from evenslice.store.code import PACKAGE

# A wheel carries the workflow inside the package; a checkout has it at its root.
PIPELINE = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parent.parent


def snakemake_arguments(configfile: str, options: Sequence[str]) -> list[str]:
    def resolved(option: str) -> str:
        """`profiles/slurm` means the packaged profile where the folder has none of its own."""
        flag, equals, value = option.rpartition("=")
        packaged = value == "profiles/slurm" and not Path(value).exists()
        return f"{flag}{equals}{PIPELINE / value}" if packaged else option

    snakefile = str(PIPELINE / "Snakefile")
    return [*map(resolved, options), "--snakefile", snakefile, "--configfile", configfile]


def run(configfile: str, options: Sequence[str] = ()) -> int:
    """Snakemake runs in this process, so it shares any lock that the command holds."""
    load_settings([configfile])  # Snakemake would answer broken YAML with a traceback
    from snakemake.cli import main

    try:
        main(snakemake_arguments(configfile, options))
    except SystemExit as end:
        return int(bool(end.code))
    finally:
        sys.stdout.flush()
    return 0
