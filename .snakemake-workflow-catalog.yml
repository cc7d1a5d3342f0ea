usage:
  mandatory-flags:
    desc: Install the evenslice package beside Snakemake first. Jobs run in that environment.
    flags: ""
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: true
