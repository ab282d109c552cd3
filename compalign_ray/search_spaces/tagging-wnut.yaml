# Rare and emerging entities in social media (WNUT-17).
name: tagging-wnut
task: {format: conll, target: spans, path: wnut17}    # your copy of the folder with wnut17train.conll
embeddings:
  T: {tokens: FacebookAI/roberta-base, layer: 9}
  G: glove-840b
grid:
  model: [feature-crf, bilstm-tagger]
asha: {max_epochs: 6, grace_epochs: 6}
confirm: {seeds: 3}
