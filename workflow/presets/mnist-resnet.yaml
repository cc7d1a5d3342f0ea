# Koch and Soll's main comparison, and `even`, with their model on MNIST.
datasets:
  mnist: {name: mnist, validation: 0}
studies:
  resnet:
    dataset: mnist
    imbalance: [10, 100, 1000]
    model: {name: resnet18}
    repeats: 10
    keep: final
    arms:
      monolith: {}
      sisa: {shards: 5, slices: 3}
      rus-costs: {slices: 3, undersample: {like_shards: 5}, methods: [costs]}
  even-resnet:
    dataset: mnist
    imbalance: [10, 100, 1000]
    model: {name: resnet18}
    repeats: 3
    keep: final
    arms:
      monolith-adjusted: {methods: [logit-adjustment]}
      sisa: {shards: 5, slices: 3}
      rus-costs: {slices: 3, undersample: {like_shards: 5}, methods: [costs]}
      rus-adjusted: {slices: 3, undersample: {like_shards: 5}, methods: [logit-adjustment]}
      even: {shards: 5, slices: 3, strategy: even}
