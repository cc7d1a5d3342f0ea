"""Draw the figures, and write the report."""

from evenslice.plan import published
from evenslice.plan.tasks import Plan
from evenslice.reporting.pictures import pictures_bytes, read_pictures
from evenslice.reporting.results import load_studies
from evenslice.serving.describing import reports_on
from evenslice.steps.job import Job
from evenslice.store import files, outputs, paths


def draw_figures(job: Job[None]) -> None:
    from evenslice.reporting.figures import study_figures

    settings, plan = job.plan_inputs.context.settings, Plan.read(job.plan_key)
    studies = load_studies(settings.studies, settings.report, serve=settings.serve.values())
    drawn = {study.name: list(study_figures(study)) for study in studies}
    by_name = {
        f"{study}/{name}": content
        for study, figures in drawn.items()
        for _, exported in figures
        for name, content in exported.items()
    }
    contents = {f"{paths.FIGURES}/{name}": content for name, content in by_name.items()}
    for name in (name for name in by_name if name.endswith(".png")):
        contents[f"{paths.WORKFLOW_FIGURES}/{name}"] = by_name[name]
    pictures = {study: [picture for picture, _ in figures] for study, figures in drawn.items()}
    contents[paths.PICTURES] = pictures_bytes(pictures)
    outputs.publish(
        paths.FIGURES_CHECKSUMS,
        contents,
        published.figures_key(job.plan_inputs, plan),
        plan.summaries().values(),
    )
    files.write_bytes(job.output, b"")


def write_report(job: Job[None]) -> None:
    from evenslice.reporting.exports import export_tables
    from evenslice.reporting.page import render_page
    from evenslice.reporting.tables import tables_of
    from evenslice.reporting.terminal import headline

    settings, plan = job.plan_inputs.context.settings, Plan.read(job.plan_key)
    served = reports_on(settings.serve)
    studies = load_studies(
        settings.studies, settings.report, served=served, serve=settings.serve.values()
    )
    tables = {study.name: tables_of(study) for study in studies}
    contents = {
        f"{paths.TABLES}/{study}/{name}": content
        for study, found in tables.items()
        for name, content in export_tables(found)
    }
    pictures = read_pictures()
    for study in (study for study in studies if study.served):
        from evenslice.reporting.figures import served_figures

        for picture, exported in served_figures(study):
            pictures[study.name].append(picture)
            contents |= {f"{paths.FIGURES}/{study.name}/{n}": c for n, c in exported.items()}
    contents[paths.PAGE] = render_page(studies, tables, pictures).encode()
    contents[paths.SUMMARY] = headline(studies).encode()
    outputs.publish(
        paths.REPORT_CHECKSUMS,
        contents,
        published.report_key(job.plan_inputs, plan),
        plan.summaries().values(),
    )
    files.write_bytes(job.output, b"")
