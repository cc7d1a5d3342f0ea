# The first run: real digits that need no download. docs/reference/config.md lists every key.
seed: 0

datasets:
  digits: {name: mnist-5k}
  coloured: {name: even-odd, digits: mnist-5k, bias: 0.97}

studies:
  # Who pays for sharding, when one digit is 5 times and another 25 times rarer than the rest?
  imbalance:
    dataset: digits
    imbalance: [5, 25]
    model: {name: cnn}
    training: {epochs: 10, batch_size: 32}
    repeats: 4
    arms:
      monolith: {}
      sisa: {shards: 5, slices: 3}
      rus-costs: {slices: 3, undersample: {like_shards: 5}, methods: [costs]}
      monolith-adjusted: {methods: [logit-adjustment]}
      sisa-adjusted: {shards: 5, slices: 3, methods: [logit-adjustment]}
      even: {shards: 5, slices: 3, strategy: even}
      tally: {model: tally}

  # Colour nearly gives the class away in training. What becomes of the off-colour digits?
  bias:
    dataset: coloured
    training: {epochs: 5, batch_size: 32}
    repeats: 3
    arms:
      monolith: {}
      tab: {methods: [tab]}
      sisa: {shards: 5, slices: 3}
      even: {shards: 5, slices: 3, strategy: even}
      tally: {model: tally}
