cores: all
logger: evenslice
scheduler: greedy
# Artifacts are named by hash, so only a missing one is made again.
rerun-triggers: [mtime]
# Outputs appear by rename and evenslice has its own lock, so a killed run needs no unlocking.
ignore-incomplete: true
nolock: true
# No job of a local run waits on a network file system.
latency-wait: 1
