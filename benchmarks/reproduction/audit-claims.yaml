# The audit of the preset `approximate`, on a table that evenslice does not download.
# docs/findings/approximate.md says which file vehicle-claims.csv.gz is.
datasets:
  claims: {table: vehicle-claims.csv.gz, label: FraudFound_P, id: PolicyNumber, validation: 0}

studies:
  # Fraud is rare here without any cut: one claim in 17.
  audit-claims:
    <<: &claims
      dataset: claims
      model: {name: mlp, buckets: 256}
      training: {epochs: 18, learning_rate: 3.0e-3, schedule: linear}
    repeats: 8
    likelihood: {shift: {minority: 60}}
    rehearsal: {requests: 200, by: likelihood, by_record: true}
    arms:
      <<: &ends
        exact: {}
        none: {unlearning: none}
      fine-tune: {unlearning: {fine-tune: {epochs: 3, learning_rate: 0.003}}}
      gradient-ascent: {unlearning: {gradient-ascent: {epochs: 3, learning_rate: 0.01, ascent: 0.001}}}
      scrub: {unlearning: {scrub: {epochs: 3, learning_rate: 0.0003, forget_passes: 5}}}
      salun: {unlearning: {salun: {epochs: 3, learning_rate: 0.01, salient_share: 0.1}}}
      ssd: {unlearning: {ssd: {selection: 10, dampening: 100}}}
      fine-tune-1e-2: {unlearning: {fine-tune: {epochs: 3, learning_rate: 0.01}}}
      fine-tune-3e-4: {unlearning: {fine-tune: {epochs: 3, learning_rate: 0.0003}}}

  # A control with classes of equal size.
  audit-claims-equal:
    <<: *claims
    class_size: 700
    repeats: 5
    rehearsal: {requests: 200, by_record: true}
    arms: *ends
