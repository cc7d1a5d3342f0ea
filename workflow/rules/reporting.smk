rule draw_figures:
    """Draw the figures that suit what each study varies, as PNG and PDF."""
    input:
        results=inputs.of_figures,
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
    params:
        step=pipeline.step("reporting.draw_figures"),
    message:
        "Drawing figures"
    shell:
        "{params.step} {output.pictures:q} {log:q}"


rule write_report:
    """Write the one-page report, and its tables as CSV and LaTeX."""
    input:
        figures=inputs.of_page,
    output:
        summary=paths.SUMMARY,
    log:
        paths.run_log("write_report"),
    localrule: True
    params:
        step=pipeline.step("reporting.write_report"),
    message:
        "Writing the report"
    shell:
        "{params.step} {output.summary:q} {log:q}"
