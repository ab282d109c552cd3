# The model in cnn.py against a built-in control, on the demo's generated data.
task: {format: table, train: "generated:train.csv", dev: "generated:dev.csv", test: "generated:test.csv"}
embeddings:
  A: {path: "generated:a.vec"}
  B: {path: "generated:b.vec"}
grid:
  model: [sum-of-words, "cnn:entry"]
fixed: {filters: 32, lr: 0.02}
asha: {max_epochs: 5}
