# Rare and emerging entities in social media (WNUT-17).
name: tagging-wnut
task: {format: conll, target: spans, path: wnut17}    # your copy of the folder with wnut17train.conll
embeddings:
  T: {tokens: FacebookAI/roberta-base, layer: 9}
  G: glove-840b
grid:
  model: [feature-crf, bilstm-tagger]
# Hardly any entity of dev or test stands in train, so the search is for settings that learn few names by heart.
search:
  layers: [0, 1]
  lr: {loguniform: [3e-4, 3e-3]}
  input_dropout: {uniform: [0.25, 0.6]}
  dropout: {uniform: [0.1, 0.5]}
sampler: sobol
samples: 6
asha: {max_epochs: 4, grace_epochs: 2, reduction_factor: 2}
confirm: {seeds: 3}
