# Every composer on five-class sentiment, with a loss at each phrase. For two classes: --set task.target=binary
name: lecture-sst
task: {format: sst}
embeddings:
  G: glove-840b
  F: fasttext-wiki-news-subword
grid:
  model: [tree-lstm, rntn, tree-rnn, su-rnn, mv-rnn, deep-tree-rnn, child-sum-tree-lstm, lstm, cnn, sum-of-words,
          paragraph-vector]
fixed: {input_dropout: 0.4, dropout: 0.2}
asha: {max_epochs: 6, grace_epochs: 6}
confirm: {seeds: 3}
