# One configuration, chosen on dev, on all of IMDB with frozen vectors: about 40 minutes of one core.
name: imdb-full
task: {format: imdb}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
  T: {train: word2vec, dim: 200, window: 10, epochs: 4}
grid:
  model: [align-embed-separate]
fixed: {hidden: 80, latent: 64, input_dropout: 0.3, dropout: 0.3, lr: 3e-3, lr_decay: 0.6, batch_size: 32}
asha: {max_epochs: 5, grace_epochs: 5}
confirm: {seeds: 1}
