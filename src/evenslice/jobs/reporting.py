"""The jobs that draw the figures and write the report."""

from pathlib import Path

from evenslice.jobs.context import Context
from evenslice.reporting.results import Results, load_studies
from evenslice.store import files, paths


def _studies(job: Context) -> list[Results]:
    settings = job.blueprint.survey.settings
    return load_studies(settings.studies, settings.report)


def draw_figures(job: Context) -> None:
    from evenslice.reporting.figures import render_figures

    job.clear_stamps()
    files.remove(paths.FIGURES)
    for study in _studies(job):
        for name, content in render_figures(study):
            files.write_bytes(Path(paths.FIGURES, study.name, name), content)
    job.stamp()


def write_report(job: Context) -> None:
    from evenslice.reporting.exports import export_tables
    from evenslice.reporting.page import render_page
    from evenslice.reporting.tables import tables_of
    from evenslice.reporting.terminal import headline

    job.clear_stamps()
    files.remove(paths.TABLES)
    studies = _studies(job)
    tables = {study.name: tables_of(study) for study in studies}
    for study, found in tables.items():
        for name, content in export_tables(found):
            files.write_bytes(Path(paths.TABLES, study, name), content)
    files.write_bytes(paths.PAGE, render_page(studies, tables).encode())
    files.write_bytes(paths.SUMMARY, headline(studies, tables).encode())
    job.stamp()
