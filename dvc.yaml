# The pipeline. Only validate depends on the test people, and pretraining depends on no labels.
# A stage can read only the settings in its `params`. `pool` is a Prefect work pool, and
# `pool_on_cuda` takes its place if runtime.evaluation_device stands for CUDA.
vars: [sources.yaml]

stages:
  preprocess:
    cmd: python stages/preprocess.py
    meta: {pool: eegloom-cpu}
    deps:
      - ${data.path}
      - splits.csv
      - stages/preprocess.py
      - src/eegloom/core
      - src/eegloom/recordings
      - src/eegloom/preprocessing
      - src/eegloom/corpus
      - src/eegloom/plots.py
      - src/eegloom/orchestration/stage/frame.py
    # The label shapes only new splits. The columns that group the curves of pretraining are
    # stored with the signals.
    params:
      - data
      - preprocess
      - split
      - embedder.label
      - embedder.target
      - tokenizer.validation_groups
      - encoder.validation_groups
    outs:
      - outputs/corpus/train/signals
      - outputs/corpus/train/labels
      - outputs/corpus/validation/signals
      - outputs/corpus/validation/labels
      - outputs/corpus/test/signals
      - outputs/corpus/test/labels
      - outputs/plots/preprocess
    metrics: [outputs/metrics/preprocess.json]

  # Stages write into sources.yaml the hash of any model, weights or code that they take from
  # outside. Only then does this stage exist. It updates a hash when its source changes.
  check_sources:
    foreach: ${source_checks}
    do:
      cmd: python stages/check_sources.py
      meta: {pool: eegloom-cpu}
      always_changed: true
      outs:
        - sources.yaml: {cache: false, persist: true}

  pretrain_tokenizer:
    cmd: python stages/pretrain_tokenizer.py
    meta: {pool: eegloom-gpu}
    deps:
      - outputs/corpus/train/signals
      - outputs/corpus/validation/signals
      - stages/pretrain_tokenizer.py
      - src/eegloom/core
      - src/eegloom/recordings
      - src/eegloom/preprocessing
      - src/eegloom/corpus
      - src/eegloom/metrics.py
      - src/eegloom/plots.py
      - src/eegloom/training
      - src/eegloom/nn
      - src/eegloom/tokenizer
      - src/eegloom/orchestration/stage/training.py
      - src/eegloom/orchestration/stage/frame.py
    params: [seed, tokenizer, sources.yaml: [tokenizer_from]]
    outs:
      - outputs/tokenizer
      - outputs/plots/pretrain_tokenizer
    metrics: [outputs/metrics/pretrain_tokenizer.json]

  audit_codebook:
    cmd: python stages/audit_codebook.py
    meta: {pool: eegloom-cpu, pool_on_cuda: eegloom-gpu}
    deps:
      - outputs/corpus/train/signals
      - outputs/corpus/train/labels
      - outputs/corpus/validation/signals
      - outputs/corpus/validation/labels
      - outputs/tokenizer
      - stages/audit_codebook.py
      - src/eegloom/core
      - src/eegloom/recordings
      - src/eegloom/preprocessing
      - src/eegloom/corpus
      - src/eegloom/metrics.py
      - src/eegloom/plots.py
      - src/eegloom/training
      - src/eegloom/nn
      - src/eegloom/tokenizer
      - src/eegloom/audit
      - src/eegloom/orchestration/stage/frame.py
    params: [audit]
    outs:
      - outputs/audit
      - outputs/plots/audit_codebook
    metrics: [outputs/metrics/audit_codebook.json]

  pretrain_encoder:
    cmd: python stages/pretrain_encoder.py
    meta: {pool: eegloom-gpu}
    deps:
      - outputs/corpus/train/signals
      - outputs/corpus/validation/signals
      - outputs/tokenizer
      - outputs/audit
      - stages/pretrain_encoder.py
      - src/eegloom/core
      - src/eegloom/recordings
      - src/eegloom/preprocessing
      - src/eegloom/corpus
      - src/eegloom/metrics.py
      - src/eegloom/training
      - src/eegloom/nn
      - src/eegloom/tokenizer
      - src/eegloom/audit
      - src/eegloom/encoder
      - src/eegloom/plots.py
      - src/eegloom/orchestration/stage/training.py
      - src/eegloom/orchestration/stage/frame.py
    params: [seed, encoder, sources.yaml: [encoder_from]]
    outs:
      - outputs/encoder
      - outputs/plots/pretrain_encoder
    metrics: [outputs/metrics/pretrain_encoder.json]

  train_embedder:
    cmd: python stages/train_embedder.py
    meta: {pool: eegloom-gpu}
    deps:
      - outputs/corpus/train/signals
      - outputs/corpus/train/labels
      - outputs/corpus/validation/signals
      - outputs/corpus/validation/labels
      - outputs/tokenizer
      - outputs/audit
      - outputs/encoder
      - stages/train_embedder.py
      - src/eegloom/core
      - src/eegloom/recordings
      - src/eegloom/preprocessing
      - src/eegloom/corpus
      - src/eegloom/metrics.py
      - src/eegloom/plots.py
      - src/eegloom/training
      - src/eegloom/nn
      - src/eegloom/tokenizer
      - src/eegloom/audit
      - src/eegloom/encoder
      - src/eegloom/targets
      - src/eegloom/embedder
      - src/eegloom/orchestration/stage/training.py
      - src/eegloom/orchestration/stage/frame.py
    params: [seed, embedder, encoder.width, encoder.heads, encoder.blocks, sources.yaml: [networks]]
    outs:
      - outputs/embedder
      - outputs/plots/train_embedder
    metrics: [outputs/metrics/train_embedder.json]

  validate:
    cmd: python stages/validate.py
    meta: {pool: eegloom-cpu, pool_on_cuda: eegloom-gpu}
    deps:
      - outputs/corpus/train/signals
      - outputs/corpus/train/labels
      - outputs/corpus/validation/signals
      - outputs/corpus/validation/labels
      - outputs/corpus/test/signals
      - outputs/corpus/test/labels
      - outputs/tokenizer
      - outputs/encoder
      - outputs/embedder
      - outputs/metrics/preprocess.json
      - outputs/metrics/pretrain_tokenizer.json
      - outputs/metrics/audit_codebook.json
      - outputs/metrics/pretrain_encoder.json
      - outputs/metrics/train_embedder.json
      - outputs/plots/preprocess
      - outputs/plots/pretrain_tokenizer
      - outputs/plots/audit_codebook
      - outputs/plots/pretrain_encoder
      - outputs/plots/train_embedder
      - stages/validate.py
      - src/eegloom/core
      - src/eegloom/recordings
      - src/eegloom/preprocessing
      - src/eegloom/corpus
      - src/eegloom/metrics.py
      - src/eegloom/plots.py
      - src/eegloom/training
      - src/eegloom/nn
      - src/eegloom/tokenizer
      - src/eegloom/encoder
      - src/eegloom/targets
      - src/eegloom/embedder
      - src/eegloom/model
      - src/eegloom/evaluation
      - src/eegloom/study/plan_folds.py
      - src/eegloom/orchestration/crossvalidation
      - src/eegloom/orchestration/stage/frame.py
    # The rivals, the twin and a small study's folds are trained as the embedder was.
    params: [evaluation, seed, embedder, split, tuning, sources.yaml: [rivals]]
    outs:
      - outputs/model
      - outputs/report.html
      - outputs/plots/validate
    metrics: [outputs/metrics/validate.json]

plots:
  - outputs/plots/preprocess/spectra.png
  - Tokenizer error:
      x: step
      y:
        outputs/plots/pretrain_tokenizer/training.csv: amplitude_loss
        outputs/plots/pretrain_tokenizer/validation.csv: amplitude_error
  - Codebook perplexity:
      x: step
      y:
        outputs/plots/pretrain_tokenizer/training.csv: perplexity
        outputs/plots/pretrain_tokenizer/validation.csv: perplexity
  - outputs/plots/pretrain_tokenizer/groups.png
  - outputs/plots/audit_codebook/usage.png
  - outputs/plots/audit_codebook/codes.png
  - outputs/plots/audit_codebook/reconstructions.png
  - Embedder loss:
      x: step
      y:
        outputs/plots/train_embedder/training.csv: loss
        outputs/plots/train_embedder/validation.csv: loss
  - outputs/plots/train_embedder/groups.png
  - Embedder error on validation people:
      x: step
      y:
        outputs/plots/train_embedder/validation.csv: error
  - outputs/plots/validate/test.png
  - outputs/plots/validate/scores.png
  - outputs/plots/validate/map.png
