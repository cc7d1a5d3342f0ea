# `strategy: even` against a monolith with the same loss, SISA and undersampling.
datasets:
  mnist: {name: mnist, validation: 0}
  even-odd: {name: even-odd}
  adult: {name: adult}
  bar: {name: bar, image_size: 128}

studies:
  even-digits:
    dataset: mnist
    imbalance: [10, 100, 1000]
    model: cnn
    repeats: 10
    arms: &arms
      monolith: {}
      sisa: &sisa {shards: 5, slices: 3}
      rus-costs: {slices: 3, undersample: {like_shards: 5}, methods: [costs]}
      monolith-adjusted: &adjusted {methods: [logit-adjustment]}
      sisa-adjusted: &sisa-adjusted {<<: [*sisa, *adjusted]}
      rus-adjusted: &rus-adjusted {<<: *adjusted, slices: 3, undersample: {like_shards: 5}}
      even: {<<: *sisa, strategy: even}
      tally: {model: tally}
      # `even` raises the learning rate by sqrt(5), so the other adjusted arms get that chance too.
      monolith-tuned: {<<: *adjusted, training: &raised {learning_rate: 1.34e-3}}
      sisa-tuned: {<<: *sisa-adjusted, training: *raised}
      rus-tuned: {<<: *rus-adjusted, training: *raised}

  even-groups:
    dataset: even-odd
    training: {epochs: 4, learning_rate: 1.0e-3}
    repeats: 10
    arms:
      monolith: {}
      sisa: *sisa
      monolith-by-group: &by-group {methods: [{logit-adjustment: {by_group: true}}]}
      even: {<<: *sisa, strategy: even}
      tally: {model: tally}
      monolith-by-group-tuned: {<<: *by-group, training: &raised-more {learning_rate: 2.24e-3}}
      sisa-by-group-tuned: {<<: [*sisa, *by-group], training: *raised-more}

  even-adult:
    dataset: adult
    repeats: 5
    arms:
      <<: *arms
      monolith-by-group: *by-group
      monolith-by-group-tuned: {<<: *by-group, training: *raised}
      sisa-by-group-tuned: {<<: [*sisa, *by-group], training: *raised}

  even-bar:
    dataset: bar
    imbalance: [5, 20]
    model: {frozen: true}
    training: {epochs: 30, learning_rate: 1.0e-3}
    repeats: 6
    arms:
      <<: *arms
      monolith-tuned: {<<: *adjusted, training: *raised-more}
      sisa-tuned: {<<: *sisa-adjusted, training: *raised-more}
      rus-tuned: {<<: *rus-adjusted, training: *raised-more}
