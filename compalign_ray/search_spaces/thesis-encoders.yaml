# The thesis's five models over two encoders and GloVe, under each family of noise, on TweetEval's emotions.
# Run it in a folder that holds train.csv, dev.csv and test.csv, each with the columns text and label.
# docs/encoders.md gives its results.
name: thesis-encoders
task: {format: table, train: train.csv, dev: dev.csv, test: test.csv, metric: macro-f1}
embeddings:
  M: {tokens: sentence-transformers/all-MiniLM-L6-v2, layer: 3}
  E: {tokens: intfloat/e5-small-v2, layer: 6}
  G: glove-840b
grid:
  model: [lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate]
  views: [M+E+G]
  input_noise: [none, gaussian, gumbel, rayleigh]
fixed: {class_weights: balanced, batch_size: 32, hidden: 32, latent: 64, lr: 3e-3, lr_decay: 0.7}
asha: {max_epochs: 3, grace_epochs: 3}
confirm: {seeds: 3}
