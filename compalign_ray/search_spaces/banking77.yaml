# The two convex baselines on Banking77's intents (Casanueva et al. 2020).
# Run it in the folder that holds the corpus's train.csv and test.csv.
name: banking77
task: {format: table, train: train.csv, test: test.csv, text: text, label: category}
embeddings:
  P: {encoder: sentence-transformers/all-MiniLM-L6-v2}
  P3: {encoder: sentence-transformers/all-MiniLM-L6-v2, layer: [2, 4, 6]}
grid:
  model: [ngram-linear, linear-probe]
  views: [P, P3]
