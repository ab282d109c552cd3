# Do fusing, consensus and its noise help? The thesis's questions, over six corpora of different sorts.
# Run it in the folder that holds the corpora. docs/reproduction.md lists their files, and the cells that answer each question.
name: thesis-corpora
tasks:
  trec: {format: table, train: trec/train.csv, test: trec/test.csv}
  cr: {format: table, train: cr/all.csv.gz}
  mpqa: {format: table, train: mpqa/all.csv.gz}
  emotion:
    format: table
    train: tweeteval-emotion/train.csv
    dev: tweeteval-emotion/dev.csv
    test: tweeteval-emotion/test.csv
    metric: macro-f1
  sst: {format: sst, path: sst, target: binary}
  sick: {format: sick, path: sick, target: entailment}
embeddings:
  G: glove-840b
  F: fasttext-wiki-news-subword
  W: word2vec-wiki-2017
grid:
  model: [lstm-classify]
  views: [G, F, W, G+F+W]
  fusion: [concatenate, consensus-separate]
  consensus_rate: [0, 0.3]    # at 0.03, five epochs hardly move the discriminator's accuracy
  noise: [none, gaussian, {kind: gumbel, center: mean}, {kind: rayleigh, center: mean}]
exclude:
  - {fusion: consensus-separate, views: [G, F, W]}    # one view has nothing to agree with
  - consensus_rate: 0                                 # without the adversary, noise never reaches the encoders
    noise: [gaussian, {kind: gumbel, center: mean}, {kind: rayleigh, center: mean}]
search:
  lr: {loguniform: [2.5e-3, 2.5e-2]}
  noise_scale: {loguniform: [0.01, 5]}
samples: 6
sampler: sobol
fixed: {hidden: 32, latent: 32, lr_decay: 0.7, input_dropout: 0.2, discriminator_layers: 2}
overrides:
  - {where: {task: sst}, set: {phrases: false}}
asha: {max_epochs: 5, grace_epochs: 3, reduction_factor: 3}    # an adversary starts slowly
confirm: {seeds: 3, reference: {views: G+F+W, fusion: concatenate}}
