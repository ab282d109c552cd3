# Table 5.3 of Zhu (2019), with every cell set as in its Table A.2.
# This is work for a cluster. docs/reproduction.md shows how to scale it down and point it at local files.
name: thesis-snli
task: {format: snli}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate]
  views: [F+W, F+G, W+G, W+F+G]
fixed:
  preprocess: plain
  lr: 1e-5
  select: loss
  input_dropout: 0
  normalize: false
  attention: linear
  readout: attention
  adversary: negate
  consensus_rate: 1
  pairing: joined
  joined_length: 40
  hidden: 150
  noise: {kind: gaussian, variance: 2.0}
overrides:
  - {where: {model: lstm-classify}, set: {readout: full, hidden: 300}}
  - {where: {model: [align-embed-shared, align-attention-separate], views: F+G}, set: {hidden: 50}}
  - {where: {model: align-embed-shared, views: W+G}, set: {hidden: 100}}
  - {where: {model: align-attention-shared, views: [F+G, W+G, W+F+G]}, set: {hidden: 100}}
asha: {max_epochs: 100, grace_epochs: 100}
confirm: {seeds: 5}
