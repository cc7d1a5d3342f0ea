# These make a target of each file that an earlier rule writes without declaring it. They must have
# no command: Snakemake then neither removes the file first nor makes a copy of it.


rule served_file:
    """A model in service, which publish_served replaces in one rename."""
    input:
        paths.published("{name}"),
    output:
        f"{paths.served('{name}')}/{{file}}",
    wildcard_constraints:
        file=r"model\.safetensors|requirements\.txt",


rule optional_table:
    """Only a neural model has curves, and only a rehearsal in rounds a series."""
    input:
        paths.study_summary("{study}"),
    output:
        f"{paths.RESULTS}/{{study}}/{{table}}.parquet",
    wildcard_constraints:
        table="|".join(paths.OPTIONAL_TABLES),


rule detail_file:
    """Which details there are depends on the study."""
    input:
        paths.study_summary("{study}"),
    output:
        paths.result("{study}", "{table}"),
    wildcard_constraints:
        table="[^/]+",


rule figure_file:
    """Which figures there are depends on the results."""
    input:
        inputs.drawing_of,
    output:
        f"{paths.FIGURES}/{{study}}/{{figure}}",
    wildcard_constraints:
        figure=r"[^/]+\.(png|pdf)",


rule table_file:
    """Which tables there are depends on the results."""
    input:
        paths.PAGE,
    output:
        f"{paths.TABLES}/{{study}}/{{table}}",
    wildcard_constraints:
        table=r"[^/]+\.(csv|tex)",


rule folder:
    """A folder's time does not follow its files, so one that is asked for is refused."""
    input:
        inputs.refuse_folder,
    output:
        "{folder}",
    wildcard_constraints:
        folder=pipeline.folders,
