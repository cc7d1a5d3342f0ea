# TAB and its baselines at a size that two CPU cores manage, alone and inside SISA.
datasets:
  even-odd: {name: even-odd}
  cmnist: {name: cmnist}
  bar: {name: bar, image_size: 128}
  adult: {name: adult}

studies:
  # The default TAB. Nothing is tuned, and every model takes the same number of steps.
  even-odd: &coloured
    dataset: even-odd
    training: {epochs: 4}
    repeats: 10
    keep: final
    arms:
      erm: {}
      tab: {methods: [tab]}
      sisa: {shards: 5, slices: 3}
      sisa-tab: {shards: 5, slices: 3, methods: [tab]}
  cmnist: {<<: *coloured, dataset: cmnist}
  # The same TAB against rivals with the settings that benchmarks/tab_rivals.py chose.
  even-odd-tuned:
    <<: *coloured
    repeats: 5
    arms:
      erm: {}
      tab: {methods: [tab]}
      erm-tuned: {training: &faster {learning_rate: 3.0e-3}}
      jtt: {methods: [{jtt: {epochs: 0.25, upweight: 20}}], training: *faster}
      lff: {methods: [{lff: {q: 0.5}}]}
      masktune: {methods: [{masktune: {deviations: 2}}], training: *faster}
  bar: &photos
    dataset: bar
    model: {frozen: true}
    training: {epochs: 30, learning_rate: 1.0e-3}
    repeats: 10
    keep: final
    arms: &variants
      erm: {}
      tab: {methods: [tab]}
      tab-as-published: {methods: &published [{tab: {epoch_ends: true, margin: 0}}]}
  # No model fits this table's labels.
  adult-tab: {dataset: adult, repeats: 3, keep: final, arms: *variants}

  # The baselines and the published TAB, each with a grid of two candidates, and plain SISA.
  even-odd-rivals: &rivals
    <<: *coloured
    repeats: 3
    arms:
      erm: {grid: &rates {learning_rate: [1.0e-3, 3.0e-3]}}
      group-dro: {methods: [group-dro], grid: *rates}
      lff: {methods: [lff], grid: {lff.q: [0.5, 0.7]}}
      jtt: {methods: [jtt], grid: {jtt.upweight: [20, 100]}}
      masktune: {methods: [masktune], grid: {masktune.deviations: [1, 2]}}
      tab-slow-helper:
        methods: &slow [{tab: {epoch_ends: true, margin: 0, helper_rate: 0.1}}]
        grid: *rates
      tab-as-published: {methods: *published, grid: *rates}
      sisa: {shards: 5, slices: 3}
      sisa-tab-slow-helper: {shards: 5, slices: 3, methods: *slow}
  cmnist-rivals: {<<: *rivals, dataset: cmnist}
  # BAR names no groups, so G-DRO cannot run, and MaskTune needs a backbone that is not frozen.
  bar-rivals:
    <<: *photos
    repeats: 3
    arms:
      erm: {grid: *rates}
      lff: {methods: [lff], grid: {lff.q: [0.5, 0.7]}}
      jtt: {methods: [jtt], grid: {jtt.upweight: [20, 100]}}
      tab-as-published: {methods: *published, grid: *rates}
      sisa: {shards: 5, slices: 3}
      sisa-tab-as-published: {shards: 5, slices: 3, methods: *published}
