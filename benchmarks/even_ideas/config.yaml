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
      by-degree: &even {shards: 5, slices: 3, strategy: even, aggregation: softmax}
      averaged-logits: {<<: *even, aggregation: logits}
      most-confident: {<<: *even, aggregation: "ideas:weigh_by_confidence"}
      rarest-only: {<<: *even, cost_budget: 1.15}
      shared-last: {<<: *even, placement: "ideas:rare_in_last_slice"}
