# Approximate unlearning against retraining, by record. Each study deletes 200 records at once, about
# half of them from the rare classes. benchmarks/unlearning_settings.py chose each method's settings.
# docs/findings/approximate.md has the findings.
datasets:
  mnist: {name: mnist, validation: 0}
  adult: {name: adult, validation: 0}

studies:
  audit-digits:
    <<: &digits
      dataset: mnist
      model: cnn
      training: {epochs: 6, learning_rate: 3.0e-3, schedule: linear}
    class_size: 3000
    imbalance: [10, 10, 10, 10, 10]
    repeats: 8
    # A rare record is ten times as likely to ask.
    likelihood: &tenfold {shift: {minority: 36}}
    rehearsal: &half-rare {requests: 200, by: likelihood, by_record: true}
    arms:
      <<: &ends
        exact: {}
        none: {unlearning: none}
      fine-tune: {unlearning: {fine-tune: {epochs: 1, learning_rate: 0.01}}}
      gradient-ascent: {unlearning: {gradient-ascent: {epochs: 1, learning_rate: 0.003, ascent: 0.01}}}
      scrub: {unlearning: {scrub: {epochs: 1, learning_rate: 0.001, forget_passes: 1}}}
      salun: {unlearning: {salun: {epochs: 1, learning_rate: 0.0003, salient_share: 0.5}}}
      ssd: {unlearning: {ssd: {selection: 30, dampening: 1}}}
      # Controls for the learning rate: fine-tuning at that of training, and at each method's.
      fine-tune-3e-3: {unlearning: {fine-tune: {epochs: 1, learning_rate: 0.003}}}
      fine-tune-1e-3: {unlearning: {fine-tune: {epochs: 1, learning_rate: 0.001}}}
      fine-tune-3e-4: {unlearning: {fine-tune: {epochs: 1, learning_rate: 0.0003}}}

  audit-adult:
    <<: &adult
      dataset: adult
      model: {buckets: 256}
      training: {epochs: 30, learning_rate: 3.0e-3, schedule: linear}
    class_size: 5000
    imbalance: [10]
    repeats: 8
    likelihood: *tenfold
    rehearsal: *half-rare
    arms:
      <<: *ends
      fine-tune: {unlearning: {fine-tune: {epochs: 5, learning_rate: 0.03}}}
      gradient-ascent: {unlearning: {gradient-ascent: {epochs: 5, learning_rate: 0.03, ascent: 0.001}}}
      scrub: {unlearning: {scrub: {epochs: 5, learning_rate: 0.03, forget_passes: 1}}}
      salun: {unlearning: {salun: {epochs: 5, learning_rate: 0.03, salient_share: 0.1}}}
      ssd: {unlearning: {ssd: {selection: 10, dampening: 1}}}
      fine-tune-3e-3: {unlearning: {fine-tune: {epochs: 5, learning_rate: 0.003}}}

  # Controls with classes of equal size. Is it rarity that exposes a class, or the class itself?
  audit-digits-equal:
    <<: [*digits, &equal {repeats: 5, rehearsal: {requests: 200, by_record: true}, arms: *ends}]
    class_size: 1650
  audit-adult-equal: {<<: [*adult, *equal], class_size: 2750}
