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
      sisa: {shards: 5, slices: 3}
      rus-costs: {slices: 3, undersample: {like_shards: 5}, methods: [costs]}
      even: {shards: 5, slices: 3, strategy: even}
      # These have `even`'s loss, and its learning rate, which is sqrt(5) times the default.
      monolith-tuned: &tuned {methods: [logit-adjustment], training: {learning_rate: 1.34e-3}}
      rus-tuned: {<<: *tuned, slices: 3, undersample: {like_shards: 5}}
