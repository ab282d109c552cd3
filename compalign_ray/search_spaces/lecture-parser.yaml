# Chen and Manning's parser, without and with a BiLSTM under it. Without task.path, UD English EWT is downloaded.
name: lecture-parser
task: {format: conllu}
embeddings:
  G: glove-840b
grid:
  model: [transition-parser]
  context_layers: [0, 1]
overrides:
  - {where: {context_layers: 0}, set: {activation: cube, lr: 2e-3, hidden: 200, word_width: 96}}
  - {where: {context_layers: 1}, set: {activation: relu, lr: 3e-3, hidden: 128, word_width: 64}}
fixed: {lr_decay: 0.7}
asha: {max_epochs: 6, grace_epochs: 6}
confirm: {seeds: 3}
