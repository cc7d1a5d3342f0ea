rule draw_figures:
    """Draw the figures that suit what each study varies, as PNG and PDF."""
    input:
        results=pipeline.figure_inputs,
    output:
        pictures=paths.PICTURES,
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
    conda:
        ENVIRONMENT
    message:
        "Drawing figures"
    shell:
        pipeline.command("reporting.draw_figures", "pictures")


rule write_report:
    """Write the one-page report, and its tables as CSV and LaTeX."""
    input:
        figures=pipeline.page_inputs,
    output:
        page=paths.PAGE,
    log:
        paths.run_log("write_report"),
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Writing the report"
    shell:
        pipeline.command("reporting.write_report", "page")
