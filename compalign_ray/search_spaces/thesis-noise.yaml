# The three noise families at the scales of §5.3.3 of Zhu (2019), against its Gaussian of variance 2.
# This is work for a cluster. docs/reproduction.md shows how to scale it down and point it at local files.
name: thesis-noise
task: {format: imdb, dev_from: test}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [align-embed-separate, align-attention-separate]
  views: [W+F+G]
  noise:
    - {kind: gaussian, variance: 2.0}
    - {kind: gaussian, variance: 0.1}
    - {kind: gaussian, variance: 0.01}
    - {kind: gumbel, scale: 1.0}
    - {kind: gumbel, scale: 0.1}
    - {kind: gumbel, scale: 0.01}
    - {kind: rayleigh, scale: 1.0}
    - {kind: rayleigh, scale: 0.1}
    - {kind: rayleigh, scale: 0.01}
    - none
fixed:
  preprocess: thesis
  lr: 1e-5
  select: loss
  input_dropout: 0
  normalize: false
  attention: linear
  readout: attention
  adversary: negate
  consensus_rate: 1
  hidden: 128
  window: 300
  window_step: 100
  vote: majority
asha: {max_epochs: 100, grace_epochs: 100}
confirm: {seeds: 5, reference: {noise: {kind: gaussian, variance: 2.0}}}
