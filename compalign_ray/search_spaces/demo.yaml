# The offline demo: generated reviews, and three generated views that each lack a third of the opinion words.
name: demo
task:
  format: table
  train: generated:train.csv
  dev: generated:dev.csv
  test: generated:test.csv
embeddings:
  A: {path: generated:a.vec}
  B: {path: generated:b.vec}
  C: {path: generated:c.vec}
grid:
  model: [lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate]
  views: [A+B+C]
  input_noise: [{kind: gaussian, scale: 0.5}, {kind: gumbel, scale: 0.5}, {kind: rayleigh, scale: 0.5}]
search:
  lr: {loguniform: [3e-3, 3e-2]}
samples: 3
fixed: {hidden: 16, latent: 16, attention_heads: 2, batch_size: 64}
asha: {max_epochs: 4, grace_epochs: 1, reduction_factor: 2}
confirm: {seeds: 3}
