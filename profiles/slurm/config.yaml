# Copy this folder to add your cluster's slurm_account and slurm_partition to default-resources.
executor: slurm
jobs: 100
logger: evenslice
scheduler: greedy
scheduler-subsample: 256
rerun-triggers: [mtime]
ignore-incomplete: true
nolock: true
latency-wait: 60
# Each retry doubles the memory that the plan estimates.
retries: 2
# A shard's slices are one SLURM job. Shards of under two minutes go twenty to a job.
group-components: {short: 20, short_gpu: 20}
# The most that one such job takes at once. What does not fit runs in turn.
cores: 4
local-cores: 2
default-resources: {mem_mb: 2000, runtime: 10}
