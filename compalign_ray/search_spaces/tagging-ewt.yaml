# Universal parts of speech. Without task.path, UD English EWT is downloaded.
name: tagging-ewt
task: {format: conllu, target: upos}
embeddings:
  T: {tokens: FacebookAI/roberta-base, layer: 7}
  G: glove-840b
grid:
  model: [feature-crf, bilstm-tagger]
asha: {max_epochs: 4, grace_epochs: 4}
confirm: {seeds: 3}
