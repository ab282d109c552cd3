name: lecture-sst
task: {format: sst}
embeddings:
  G: glove-840b
grid:
  model: [tree-lstm]
