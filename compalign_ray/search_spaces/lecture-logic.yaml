# Natural logic on generated formulas: train on up to 4 operators, and test on up to 12.
# The other tasks are `--set task.target=terms` and `quantifiers`: see docs/logic.md.
name: lecture-logic
task: {format: natural-logic, target: formulas}
embeddings:
  L: {learn: 32}
grid:
  model: [tree-rnn, rntn, tree-lstm, lstm]
fixed: {hidden: 48, lr: 3e-3, lr_decay: 0.92, batch_size: 64, input_dropout: 0}
overrides:
  - {where: {model: rntn}, set: {hidden: 24}}
  - {where: {model: [tree-lstm, lstm]}, set: {lr: 1e-2, lr_decay: 0.85, batch_size: 128, weight_decay: 0.05}}
asha: {max_epochs: 12, grace_epochs: 12}
confirm: {seeds: 3}
