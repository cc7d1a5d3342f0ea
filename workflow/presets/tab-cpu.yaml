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
      erm-tuned: {training: &raised {learning_rate: 3.0e-3}}
      jtt: {methods: [{jtt: {epochs: 0.25, upweight: 20}}], training: *raised}
      lff: {methods: [{lff: {q: 0.5}}]}
      masktune: {methods: [{masktune: {deviations: 2}}], training: *raised}
  # Here it chose the default learning rate for all of them.
  cmnist-tuned:
    <<: *coloured
    dataset: cmnist
    repeats: 5
    arms:
      erm: {}
      tab: {methods: [tab]}
      erm-tuned: {}
      jtt: {methods: [{jtt: {epochs: 0.05, upweight: 100}}]}
      lff: {methods: [{lff: {q: 0.5}}]}
      masktune: {methods: [{masktune: {deviations: 1}}]}
  bar: &photos
    dataset: bar
    model: {frozen: true}
    training: {epochs: 30, learning_rate: 1.0e-3}
    repeats: 10
    keep: final
    arms:
      <<: &variants
        erm: {}
        tab: {methods: [tab]}
        tab-as-published: {methods: &published [{tab: {epoch_ends: true, margin: 0}}]}
      sisa: {shards: 5, slices: 3}
  # No model fits this table's labels.
  adult-tab: {dataset: adult, repeats: 3, keep: final, arms: *variants}

  # The published TAB and group DRO, each with the better of two learning rates.
  even-odd-published: &as-published
    <<: *coloured
    repeats: 3
    arms:
      erm: {grid: &rates {learning_rate: [1.0e-3, 3.0e-3]}}
      tab-as-published: {methods: *published, grid: *rates}
      tab-slow-helper:
        methods: [{tab: {epoch_ends: true, margin: 0, helper_rate: 0.1}}]
        grid: *rates
      group-dro: {methods: [group-dro], grid: *rates}
  cmnist-published: {<<: *as-published, dataset: cmnist}
  # BAR has no unusual photos outside its test, so a grid chooses on ordinary validation photos. It names
  # no groups, so group DRO cannot run, and MaskTune needs a backbone that is not frozen.
  bar-tuned:
    <<: *photos
    repeats: 5
    arms:
      erm: {}
      tab: {methods: [tab]}
      erm-tuned: {grid: *rates}
      jtt: {methods: [jtt], grid: {<<: *rates, jtt.epochs: [0.25, 1, 5], jtt.upweight: [20, 100]}}
      lff: {methods: [lff], grid: {<<: *rates, lff.q: [0.5, 0.7, 0.9]}}
