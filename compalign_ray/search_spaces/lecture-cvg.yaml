# The parsers of brackets. Without task.path, phrases are projected from UD English EWT, which is downloaded.
# For the lecture's own experiment, set task.path to the `wsj` folder of the Penn Treebank, and task.limit=null.
name: lecture-cvg
task:
  format: brackets
  limit: {train: 4000, dev: 500}
embeddings:
  G: glove-840b
grid:
  model: [pcfg, cvg-tied, cvg, right-branching, scored-tree-parser]
asha: {max_epochs: 3, grace_epochs: 3}
confirm: {seeds: 3}
