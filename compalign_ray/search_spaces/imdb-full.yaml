# One configuration, chosen on dev, on all of IMDB with frozen vectors: about 20 minutes of one core.
name: imdb-full
task: {format: imdb}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [bilstm-max]
fixed: {hidden: 64, input_dropout: 0.3, dropout: 0, lr: 3e-3, lr_decay: 0.7, batch_size: 32}
asha: {max_epochs: 6, grace_epochs: 6}
confirm: {seeds: 1}
