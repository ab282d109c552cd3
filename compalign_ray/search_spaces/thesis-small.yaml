# The thesis's questions at a size for two cores: 2,000 training reviews and 4 epochs.
# docs/reproduction.md gives its results, and the `--set` values that ask the other questions of the same store.
name: thesis-small
task:
  format: imdb
  limit: {train: 2000, dev: 500, test: 2500}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [lstm-classify, align-embed-separate]
  consensus_rate: [0, 0.03, 1]
fixed: {preprocess: thesis, hidden: 64, latent: 64, lr: 2e-3, lr_decay: 0.8, batch_size: 32, input_dropout: 0.3}
overrides:
  - {where: {consensus_rate: 1}, set: {adversary: negate}}    # the thesis's consensus
asha: {max_epochs: 4, grace_epochs: 4}
confirm: {seeds: 3}
