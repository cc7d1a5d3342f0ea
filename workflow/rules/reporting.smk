drawing = pipeline.jobs_making(paths.figures_stamp(pipeline.stamps))


rule draw_figures:
    """Draw the figures that suit what each study varies, as PNG and PDF."""
    input:
        results=drawing.needs,
    output:
        stamp=drawing.output,
        figures=report(
            directory(paths.WORKFLOW_FIGURES),
            patterns=["{study}/{figure}.png"],
            caption="../captions/figure.rst",
            category="{study}",
            labels={"figure": "{figure}"},
        ),
    log:
        paths.run_log("draw_figures"),
    localrule: True
    params:
        step=drawing.step("reporting.draw_figures"),
    message:
        "Drawing figures"
    shell:
        "{params.step} {output.stamp:q} {log:q}"


writing = pipeline.jobs_making(paths.report_stamp(pipeline.stamps))


rule write_report:
    """Write the one-page report, and its tables as CSV and LaTeX."""
    input:
        figures=writing.needs,
    output:
        stamp=writing.output,
    log:
        paths.run_log("write_report"),
    localrule: True
    params:
        step=writing.step("reporting.write_report"),
    message:
        "Writing the report"
    shell:
        "{params.step} {output.stamp:q} {log:q}"
