# The thesis's models, views and noises at today's defaults, each tuned alike, with the controls that it lacks.
# This is work for a cluster. docs/reproduction.md shows how to scale it down and point it at local files.
name: thesis-search
task: {format: imdb}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate,
          bilstm-max, sum-of-words, ngram-linear]
  views: [F, G, W, F+W, F+G, W+G, W+F+G]
  consensus_rate: [0, 0.03, 1]
search:
  lr: {loguniform: [1e-4, 3e-3]}
  dropout: {uniform: [0, 0.5]}
  input_dropout: {uniform: [0, 0.4]}
  noise: [{kind: gaussian, variance: 2.0}, {kind: gumbel, scale: 0.1}, {kind: rayleigh, scale: 1.0}, none]
samples: 4
asha: {max_epochs: 9, audit: 0.1}
confirm: {seeds: 5}
