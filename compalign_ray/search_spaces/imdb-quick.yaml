# The thesis's five models on 4,000 IMDB reviews, at their defaults: minutes on a laptop.
# The corpus and the vectors (about 3.5 GB) are downloaded once. To use your own copies:
#   --set task.path=aclImdb_v1.tar.gz --set 'embeddings.G={path: glove.zip}'
name: imdb-quick
task:
  format: imdb
  limit: {train: 4000, dev: 1000, test: 1000}
embeddings:
  F: fasttext-wiki-news-subword
  G: glove-840b
  W: word2vec-wiki-2017
grid:
  model: [lstm-classify, align-embed-shared, align-embed-separate, align-attention-shared, align-attention-separate]
  views: [F+G+W]
asha: {max_epochs: 3, grace_epochs: 3}
confirm: {seeds: 0}
