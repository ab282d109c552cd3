# The fusion in gated.py and the noise in jitter.py against built-in ones, on the demo's generated data.
task: {format: table, train: "generated:train.csv", dev: "generated:dev.csv", test: "generated:test.csv"}
embeddings:
  A: {path: "generated:a.vec"}
  B: {path: "generated:b.vec"}
grid:
  model: [cnn]
  fusion: [concatenate, "gated:entry"]
  input_noise: [none, gaussian, "jitter:entry"]
search:
  lr: {loguniform: [3e-3, 3e-2]}
  fusion_size: {choice: [16, 32]}
  input_noise_scale: {loguniform: [0.1, 1]}
samples: 4
fixed: {hidden: 16}
asha: {max_epochs: 4, grace_epochs: 2}
