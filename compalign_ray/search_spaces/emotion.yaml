# Four ways to read TweetEval's emotions (Barbieri et al. 2020), three of them through one encoder.
# Run it in a folder that holds train.csv, dev.csv and test.csv, each with the columns text and label.
name: emotion
task: {format: table, train: train.csv, dev: dev.csv, test: test.csv, metric: macro-f1}
embeddings:
  T: {tokens: sentence-transformers/all-MiniLM-L6-v2}
  T3: {tokens: sentence-transformers/all-MiniLM-L6-v2, layer: 3}
grid:
  model: [ngram-linear, linear-probe, lstm-classify, fine-tune]
  views: [T, T3]
fixed: {class_weights: balanced, batch_size: 32, hidden: 64, dropout: 0.1}
overrides:
  - {where: {model: lstm-classify}, set: {input_noise: {kind: adversarial, scale: 0.5}}}
asha: {max_epochs: 6, grace_epochs: 6}
confirm: {seeds: 3}
