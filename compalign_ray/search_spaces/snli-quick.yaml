# The thesis's five models on 6,000 SNLI pairs, with both pairings: minutes on a laptop.
# The corpus and the vectors (about 3.5 GB) are downloaded once. To use your own copies:
#   --set task.path=snli_1.0.zip --set 'embeddings.G={path: glove.zip}'
name: snli-quick
task:
  format: snli
  limit: {train: 6000, dev: 2000, test: 2000}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate]
  views: [F+G+W]
  pairing: [siamese, joined]
asha: {max_epochs: 3, grace_epochs: 3}
confirm: {seeds: 0}
