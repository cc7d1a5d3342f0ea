# TAB and its baselines at a size that two CPU cores manage, alone and inside SISA.
datasets:
  even-odd: {name: even-odd}
  cmnist: {name: cmnist}
  bar: {name: bar, image_size: 128}

studies:
  even-odd: &coloured
    dataset: even-odd
    training: {epochs: 4}
    repeats: 3
    keep: final
    arms:
      erm: {grid: &rates {learning_rate: [1.0e-3, 3.0e-3]}}
      group-dro: {methods: [group-dro], grid: *rates}
      lff: {methods: [lff], grid: {lff.q: [0.5, 0.7]}}
      jtt: {methods: [jtt], grid: {jtt.upweight: [20, 100]}}
      masktune: {methods: [masktune], grid: {masktune.deviations: [1, 2]}}
      # A helper at the full rate memorises most off-colour digits within its first epoch.
      tab: {methods: &tab [{tab: {helper_rate: 0.1}}], grid: *rates}
      tab-plain-helper: {methods: [tab], grid: *rates}
      sisa: {shards: 5, slices: 3}
      sisa-tab: {shards: 5, slices: 3, methods: *tab}
  cmnist: {<<: *coloured, dataset: cmnist}
  # BAR names no groups, so G-DRO cannot run, and MaskTune needs a backbone that is not frozen.
  bar:
    dataset: bar
    model: {frozen: true}
    training: {epochs: 30, learning_rate: 1.0e-3}
    repeats: 3
    keep: final
    arms:
      erm: {grid: *rates}
      lff: {methods: [lff], grid: {lff.q: [0.5, 0.7]}}
      jtt: {methods: [jtt], grid: {jtt.upweight: [20, 100]}}
      tab: {methods: [tab], grid: *rates}
      sisa: {shards: 5, slices: 3}
      sisa-tab: {shards: 5, slices: 3, methods: [tab]}
