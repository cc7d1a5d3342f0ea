# What Koch and Soll leave open. docs/findings/open-questions.md has the findings, and says how to make the
# folder CIFAR-100-LT. The plug-ins are in open_questions.py.
datasets:
  mnist: {name: mnist, validation: 0}
  planted: {name: planted-digits}
  photos: {images: CIFAR-100-LT, image_size: 128}
  intents: {name: banking77, validation: 0}

studies:
  # Classes of 240 and 24 records, as in the paper, and of 54 and 5, as in `paper-cpu`.
  open-law:
    dataset: mnist
    class_size: 2160
    imbalance: [9, 40, 90, 432]
    model: cnn
    repeats: 10
    keep: final
    arms:
      monolith: {}
      sisa: &sisa {shards: 5, slices: 3}
      monolith-costs: {methods: [costs]}
      monolith-ldam: {methods: [costs, ldam]}
      rus-costs: {slices: 3, undersample: &rus {like_shards: 5}, methods: [costs]}

  open-photos:
    dataset: photos
    model: {name: timm/resnet18.a1_in1k, frozen: true}
    training: {epochs: 30, learning_rate: 1.0e-3}
    repeats: 5
    arms:
      monolith: {}
      sisa: *sisa
      monolith-adjusted: &adjusted {methods: [logit-adjustment]}
      sisa-adjusted: {<<: [*sisa, *adjusted]}
      # With `even`'s learning rate, which is sqrt(5) times the study's.
      sisa-tuned: {<<: [*sisa, *adjusted], training: &raised {learning_rate: 2.24e-3}}
      even: {<<: *sisa, strategy: even}
      tally: {model: tally}

  # The rehearsal takes the 40 planted records out, so its models are the clean ones.
  open-planted:
    dataset: planted
    model: &mlp {name: mlp, hidden: [64]}
    training: &quick {epochs: 10, learning_rate: 3.0e-3}
    repeats: 6
    rehearsal: {requests: 40, among: origin=planted}
    arms:
      random: &two {shards: 5, slices: 2}
      even: {<<: *two, strategy: even, protect_groups: false}
      # A genuine record's likelihood is about 0.5. These shifts make a planted one's 1, 0 and 50.
      fewer-shards-likely: {<<: *two, placement: fewer-shards, likelihood: &likely {shift: {origin=planted: 4}}}
      fewer-shards-unlikely: {<<: *two, placement: fewer-shards, likelihood: &unlikely {shift: {origin=planted: -4}}}
      later-slices-likely: {<<: *two, placement: later-slices, likelihood: *likely}
      later-slices-unlikely: {<<: *two, placement: later-slices, likelihood: *unlikely}
      threshold-likely: {<<: *two, placement: threshold, likelihood: *likely}
      threshold-unlikely: {<<: *two, placement: threshold, likelihood: *unlikely}
      threshold-inflated: {<<: *two, placement: threshold, likelihood: {shift: {origin=planted: 396}}}

  # A record of a medium- or few-shot class is 20 times as likely to ask.
  open-rounds:
    <<: &asking
      dataset: mnist
      class_size: 1000
      imbalance: {long_tail: 100}
      model: *mlp
      training: *quick
      likelihood: {shift: {minority: 76}}
      arms:
        monolith-adjusted: *adjusted
        sisa: {shards: 5}
        rus-adjusted: {<<: *adjusted, undersample: *rus}
        even: {shards: 5, strategy: even}
        tally: {model: tally}
    rehearsal: {requests: 5, rounds: 20, by: likelihood}

  # Forgetting is exact, so one batch ends in the same models as twenty rounds, for a tenth of the work.
  open-rounds-end:
    <<: *asking
    repeats: 10
    rehearsal: {requests: 100, by: likelihood}

  # Does SISA cost rare intents most, and does `even` mend that? The intents have 35 to 3 records.
  open-intents:
    dataset: intents
    class_size: 35
    imbalance: {long_tail: 10}
    model: {name: mlp, encoder: sentence-transformers/all-MiniLM-L6-v2}
    training: {batch_size: 32}
    repeats: 5
    arms:
      monolith: {}
      sisa: {shards: 5}
      monolith-adjusted: *adjusted
      sisa-adjusted: {<<: *adjusted, shards: 5}
      sisa-tuned: {<<: *adjusted, shards: 5, training: *raised}
      even: {shards: 5, strategy: even}
      tally: {model: tally}

  # Does it pay to choose the majority's records, and not to draw them at random?
  open-thinning:
    <<: &digits {dataset: mnist, imbalance: [10, 100, 1000], model: cnn, repeats: 10}
    arms:
      monolith-adjusted: *adjusted
      rus-adjusted: {<<: *adjusted, slices: 3, undersample: *rus}
      typical: {slices: 3, methods: [logit-adjustment, {"open_questions:Thin": {keep: typical}}]}
      hard: {slices: 3, methods: [logit-adjustment, {"open_questions:Thin": {keep: hard}}]}
      # A random sample whose deletions cost as much as those of the two above.
      rus-larger: {<<: *adjusted, slices: 3, undersample: {fraction: 0.67}}

  # Does it pay to reach balanced classes gradually? `balanced` draws them equally from the start.
  open-curriculum:
    <<: *digits
    arms:
      sisa: *sisa
      sisa-costs: {<<: *sisa, methods: [costs]}
      sisa-adjusted: {<<: [*sisa, *adjusted]}
      curriculum: {<<: *sisa, methods: [{"open_questions:Curriculum": {balance: [0, 0.5, 1]}}]}
      balanced: {<<: *sisa, methods: [{"open_questions:Curriculum": {balance: [1, 1, 1]}}]}
