# Semantic roles on the heads of EWT's sentences, given each predicate.
name: tagging-roles
task: {format: propositions, path: up-ewt}    # your copy of Universal Propositions' English EWT folder
embeddings:
  T: {tokens: FacebookAI/roberta-base, layer: 7}
  G: glove-840b
grid:
  model: [feature-crf, bilstm-tagger]
asha: {max_epochs: 5, grace_epochs: 5}
confirm: {seeds: 3}
