# Table 5.1 of Zhu (2019), with every cell set as in its Table A.1.
# This is work for a cluster. docs/reproduction.md shows how to scale it down and point it at local files.
name: thesis-imdb
task: {format: imdb, dev_from: test}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate]
  views: [F+W, F+G, W+G, W+F+G]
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
  noise: {kind: gaussian, variance: 2.0}
overrides:
  - {where: {model: lstm-classify}, set: {readout: full}}
  - {where: {model: align-embed-shared, views: [F+G, W+F+G]}, set: {noise: none}}
  - {where: {model: align-embed-shared, views: F+W}, set: {noise: {kind: gaussian, variance: 0.5}}}
  - {where: {model: [align-embed-shared, align-embed-separate, align-attention-separate], views: W+G}, set: {window: 100, window_step: 50}}
  - {where: {model: align-embed-separate, views: F+G}, set: {window_step: 50}}
  - {where: {model: align-attention-shared, views: F+G}, set: {noise: none}}
  - {where: {model: align-attention-separate, views: F+W}, set: {noise: {kind: gaussian, variance: 5.0}}}
asha: {max_epochs: 100, grace_epochs: 100}
confirm: {seeds: 5}
