"""`evenslice run -n`: the jobs that a run would hand to Snakemake.

Keys decide which are due, so this needs no graph of Snakemake's, which takes a millisecond a job.
"""

from collections import Counter

from evenslice.night import jobs
from evenslice.night.options import Config, Options
from evenslice.night.preview import Preview
from evenslice.plan.labels import in_words
from evenslice.store import paths


def list_due_jobs(config: Config, options: Options, slots: int, is_local: bool) -> None:
    preview = Preview.of(config, options, paths.PREVIEW)
    due = preview.reading | preview.due(options.goals, paths.PREVIEW)
    due = jobs.limited(due, options.selection)
    lines = [
        f"{job.rule}: {in_words(job.label)}" if job.label else job.rule for job in due.values()
    ]
    counts = Counter(job.rule for job in due.values())
    if counts:
        by_rule = ", ".join(f"{count:,} {rule}" for rule, count in counts.items())
        lines += ["", f"Jobs that are due: {by_rule}."]
    else:
        lines.append("No job is due.")
    lines += [*preview.lines(slots, is_local), "This was a dry run. Nothing has changed."]
    print("\n".join(lines))
