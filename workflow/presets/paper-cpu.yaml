# Every experiment of Koch and Soll at a size that two CPU cores manage: MNIST for EMNIST, a small
# CNN for ResNet-18, and five repeats where the paper's main table is not at stake.
datasets:
  mnist: {name: mnist, validation: 0}
  utkface: {name: utkface, validation: 0, image_size: 48}
  adult: {name: adult, validation: 0}
  compas: {name: compas, validation: 0}

studies:
  # Table II, Fig. 2
  imbalance:
    <<: &digits {dataset: mnist, imbalance: [10, 100, 1000], model: cnn, repeats: 5, keep: final}
    repeats: 10
    arms:
      monolith: {}
      sisa: &sisa {shards: 5, slices: 3}
      monolith-ros: {methods: [ros]}
      sisa-ros: {<<: *sisa, methods: [ros]}
      monolith-costs: {methods: [costs]}
      sisa-costs: {<<: *sisa, methods: [costs]}
      monolith-focal: {methods: [costs, focal]}
      sisa-focal: {<<: *sisa, methods: [costs, focal]}
      monolith-ldam: {methods: [costs, ldam]}
      sisa-ldam: {<<: *sisa, methods: [costs, ldam]}
      rus: {slices: 3, undersample: {like_shards: 5}}
      rus-costs: {slices: 3, undersample: {like_shards: 5}, methods: [costs]}
      rus-fifth: {slices: 3, undersample: {fraction: 0.2}}

  # Table III, Fig. 3
  shards:
    <<: *digits
    arms:
      monolith: {}
      sisa: {slices: 3, sweep: {shards: [5, 10, 20]}}

  # Table IV, Fig. 4
  slices:
    <<: *digits
    keep: all  # Without each slice's checkpoint, slices would save nothing.
    arms:
      monolith: {}
      sisa: {shards: 5, sweep: {slices: [3, 6, 12]}}

  # Table V, Fig. 12
  augmentation:
    <<: *digits
    arms:
      monolith-ros: {methods: [ros]}
      sisa-ros: {<<: *sisa, methods: [ros]}
      monolith-rotation: {methods: [ros, rotation]}
      sisa-rotation: {<<: *sisa, methods: [ros, rotation]}

  # Figs. 1 and 8-10: the minorities are more, or less, likely to ask for deletion.
  placement:
    <<: *digits
    keep: all
    arms:
      sisa: *sisa
      fewer-shards-higher: {<<: *sisa, placement: fewer-shards, likelihood: &higher {shift: {minority: 1}}}
      fewer-shards-lower: {<<: *sisa, placement: fewer-shards, likelihood: &lower {shift: {minority: -1}}}
      later-slices-higher: {<<: *sisa, placement: later-slices, likelihood: *higher}
      later-slices-lower: {<<: *sisa, placement: later-slices, likelihood: *lower}
      no-union: {<<: *sisa, union: false}
      no-union-higher: {<<: *sisa, union: false, placement: later-slices, likelihood: *higher}
      no-union-lower: {<<: *sisa, union: false, placement: later-slices, likelihood: *lower}

  # Fig. 11
  faces:
    dataset: utkface
    model: {name: cnn, dropout: 0.2}
    repeats: 5
    keep: final
    arms:
      monolith: {methods: [label-smoothing]}
      sisa: &smoothed {<<: *sisa, methods: [label-smoothing]}
      black-lower: {<<: *smoothed, placement: later-slices, likelihood: {shift: {race=black: -1}}}
      old-lower: {<<: *smoothed, placement: later-slices, likelihood: {shift: {class=old: -1}}}

  # Figs. 13 and 14
  adult: {dataset: adult, repeats: 5, keep: final, arms: {monolith: {}, sisa: *sisa}}
  compas: {dataset: compas, repeats: 5, keep: final, arms: {monolith: {}, sisa: *sisa}}

  # Figs. 15 and 16, with every size scaled by 0.225.
  size:
    <<: *digits
    imbalance: [10]
    sweep: {minority_size: [540, 270, 135, 54]}
    arms: {sisa: *sisa}
  ratio:
    <<: *digits
    minority_size: 54
    sweep: {imbalance: [[10], [25], [50], [100]]}
    arms: {sisa: *sisa}
  # 1:10 is a tenth of the data of 1:100. This control gives it the same number of steps.
  ratio-equal-steps:
    <<: *digits
    minority_size: 54
    imbalance: [10]
    training: {epochs: 50}
    arms: {sisa: *sisa}
