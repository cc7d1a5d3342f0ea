# TAB and its baselines on all six datasets. It is meant for GPUs. The presentation gives no
# architectures, epochs or grids, so these are ours. docs/guides/data.md says where the files go.
datasets:
  even-odd: {name: even-odd}
  cmnist: {name: cmnist}
  waterbirds: {name: waterbirds}
  celeba: {name: celeba}
  bar: {name: bar}
  cub: {name: cub}

studies:
  even-odd: &coloured
    dataset: even-odd
    repeats: 3
    keep: final
    arms:
      <<: &baselines
        lff: {methods: [lff], grid: {lff.q: [0.5, 0.7, 0.9]}}
        jtt: {methods: [jtt], grid: {jtt.epochs: [1, 2], jtt.upweight: [20, 50, 100]}}
        masktune: {methods: [masktune], grid: {masktune.deviations: [1, 2, 3]}}
        sisa: {shards: 5, slices: 3}
        sisa-tab: {shards: 5, slices: 3, methods: [tab]}
      erm: {grid: &fast {learning_rate: [1.0e-3, 3.0e-3], weight_decay: [0, 1.0e-2]}}
      tab: {methods: [tab], grid: *fast}
      tab-as-published: {methods: &published [{tab: {epoch_ends: true, margin: 0}}], grid: *fast}
      group-dro: {methods: [group-dro], grid: *fast}
  cmnist: {<<: *coloured, dataset: cmnist}

  # These two name no groups, so G-DRO cannot run.
  bar: &photos
    dataset: bar
    repeats: 3
    keep: final
    arms: &blind
      <<: *baselines
      erm: {grid: &slow {learning_rate: [3.0e-5, 1.0e-4], weight_decay: [1.0e-2, 1.0e-1]}}
      tab: {methods: [tab], grid: *slow}
      tab-as-published: {methods: *published, grid: *slow}
  cub: {<<: *photos, dataset: cub}

  waterbirds: &grouped
    <<: *photos
    dataset: waterbirds
    arms: {<<: *blind, group-dro: {methods: [group-dro], grid: *slow}}
  celeba: {<<: *grouped, dataset: celeba}
