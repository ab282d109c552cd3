# Two of the lecture's networks with averaged weights, each under the optimizer that did better on dev.
name: lecture-sst-tuned
task: {format: sst}
embeddings:
  G: glove-840b
  F: fasttext-wiki-news-subword
grid:
  model: [tree-lstm, deep-tree-rnn]
fixed: {input_dropout: 0.4, average_weights: true, lr_decay: 1}
overrides:
  # As in Tai et al. Their penalty of 1e-4 is on a loss that sums a tree's nodes, and here the loss is their mean.
  - where: {model: tree-lstm}
    set: {optimizer: adagrad, lr: 0.05, batch_size: 25, hidden: 150, weight_decay: 3e-6, dropout: 0.5}
asha: {max_epochs: 10, grace_epochs: 10}
confirm: {seeds: 3}
