# All of IMDB with a small frozen encoder, which reads the start and the end of each review.
name: imdb-encoders
task: {format: imdb}
embeddings:
  E: {encoder: intfloat/e5-small-v2, layer: [8, 10], max_length: 128, keep_end: 0.7}
  T: {tokens: intfloat/e5-small-v2, layer: 10, max_length: 128, keep_end: 0.7}
  G: glove-840b
grid:
  model: [nb-linear, linear-probe, lstm-classify]
  views: [E, T+G]
exclude: [{model: linear-probe, views: T+G}]
fixed: {hidden: 48, input_dropout: 0.3, dropout: 0.2, lr: 3e-3, lr_decay: 0.5, batch_size: 32}
# A cell has one configuration, so its search trial chooses nothing and may stop early. Its seeds run every epoch.
asha: {max_epochs: 3, grace_epochs: 1, reduction_factor: 10, scope: study}
confirm: {seeds: 1, ensemble: true}
