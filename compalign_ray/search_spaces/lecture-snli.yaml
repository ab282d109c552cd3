# The lecture's first results on SNLI, over the parses that the corpus carries.
name: lecture-snli
task: {format: snli}
embeddings:
  G: glove-840b
grid:
  model: [sum-of-words, tree-rnn, tree-lstm]
fixed: {hidden: 100, head_hidden: 200, input_dropout: 0.1, batch_size: 32}
asha: {max_epochs: 4, grace_epochs: 4}
confirm: {seeds: 3}
