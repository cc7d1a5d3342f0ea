datasets:
  # faces_with_shortcut.py writes this list.
  faces:
    {images: faces-with-shortcut.csv, label: gender, groups: [race], split: split, validation: 0, image_size: 48}

studies:
  # A shortcut that TAB's default was not chosen on. `by-group` shows what group labels can win.
  shortcut-faces:
    dataset: faces
    model: cnn
    training: {epochs: 12, batch_size: 64, learning_rate: 1.0e-3}
    repeats: 8
    keep: final
    arms:
      erm: {}
      tab: {methods: [tab]}
      by-group: {methods: [{logit-adjustment: {by_group: true}}]}
