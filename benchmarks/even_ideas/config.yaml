# The ideas that were tried for `even`, to be compared on validation records only.
seed: 1
datasets:
  digits: {name: mnist}
studies:
  ideas:
    dataset: digits
    imbalance: [10, 100, 1000]
    model: cnn
    repeats: 5
    keep: final
    arms:
      monolith: {methods: [logit-adjustment]}
      even: &even {shards: 5, slices: 3, strategy: even}
      unscaled-rate: {<<: *even, scale_learning_rate: false}
      averaged-logits: {<<: *even, aggregation: logits}
      most-confident: {<<: *even, aggregation: "ideas:weigh_by_confidence"}
      smaller-budget: {<<: *even, cost_budget: 1.05}
      rare-last: {<<: *even, placement: "ideas:rare_in_last_slice"}
      rare-first: {<<: *even, placement: "ideas:rare_in_first_slice"}
