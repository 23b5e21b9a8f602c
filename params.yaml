# The settings of this study. Most people change only those marked (common), which come first
# in their section. Edit a value and run `dvc repro`, which reruns only the stages that use it.
# To try a value as an experiment, run `dvc exp run -S embedder.steps=800`.

# The seed fixes the initial weights and the order of batches. It does not affect the split.
seed: 0

data:
  # (common) The recordings are in this folder. A folder outside the study is read in place.
  path: data
  # If the folder has no recordings.csv, this pattern describes its file names, such as
  # "{subject}/day{session}_{state}.edf".
  pattern: null
  # Leave out files that cannot be used, with a warning, instead of stopping.
  skip_unreadable: false

preprocess:
  # (common) Keep only these channels, such as [C3, Cz, C4]. By default all EEG channels are kept.
  channels: null
  # (common) Frequencies below this are filtered out.
  high_pass_hz: 0.1
  # (common) Frequencies above this are filtered out. It can be at most 0.4 of rate_hz.
  low_pass_hz: 75.0
  # (common) Each window or trial lasts this many seconds, from 0.1 to 60. The tokenizer trains on
  # windows that are rounded up to whole seconds.
  window_s: 4
  # (common) This gives each event code its class, such as {T1: left, T2: right}. Set embedder.label
  # to event to train on those classes.
  events: {}
  # (common) A trial starts this many seconds after its event, or before it if the value is
  # negative.
  event_offset_s: 0.0
  # Set the files' true unit (V, mV, uV or nV) if they state none or a wrong one.
  unit: null
  # Every sample is multiplied by this factor.
  gain: 1.0
  # Set the sampling rate of text files that have no time column.
  file_rate_hz: null
  # Name one of MNE's readers, such as ant for read_raw_ant. By default the extension decides.
  reader: null
  # These arguments are passed to MNE's reader, such as {data_format: int32}.
  reader_options: {}
  # Name the cap of numbered channels, such as biosemi64, GSN-HydroCel-129 or openbci8.
  montage: null
  # Map labels in the files to electrodes, such as {Right AUX: POz}. This overrules montage.
  rename: {}
  # Choose recorded, average, or channels whose mean is subtracted, such as [M1, M2].
  reference: recorded
  # A new window starts every so many seconds. With null, windows run back to back.
  stride_s: null
  # Every recording is resampled to this rate.
  rate_hz: 200
  # These frequencies are notched out, such as [50]. With auto, they are those that the training
  # recordings state or show.
  mains_hz: auto
  # With robust, each channel of each recording is first scaled to a typical amplitude of 20 uV.
  # With fixed, amplitudes stay as they were recorded.
  scaling: fixed
  # Microvolts are divided by this before a model reads them.
  scale_uv: 100.0
  # A channel is flagged in each second in which it spans fewer microvolts than this.
  flat_uv: 0.1
  # A channel is flagged in each second in which it passes this amplitude after filtering.
  peak_uv: 500.0
  # A window in which more than this share of the channels is flagged is not trained on.
  max_flagged_share: 0.5
  # With onset, each event gives one trial. With interval, an event that has a duration, such as a
  # sleep stage, gives a trial for every window inside it.
  event_windows: onset
  # Samples are stored as this type. With float16, the corpus takes half the disk space.
  store_as: float32
  # This gives a dataset other values of these settings, such as {clinic: {unit: mV}}.
  datasets: {}

split:
  # (common) Recordings that share this value stay in one split. It can be subject, session,
  # recording, or another column of recordings.csv.
  by: subject
  # This share of the people (or of the values of split.by) chooses the best checkpoint and audits
  # the codebook.
  validation: 0.15
  # This share of the people (or of the values of split.by) is kept for the final score, unless
  # recordings.csv names the test recordings.
  test: 0.2

tokenizer:
  # (common) Optimizer steps to train for.
  steps: 1000
  # (common) A tokenizer or model to start from, in its own shape. With steps 0, it is used as it
  # is.
  from: null
  # eegloom's own, or LaBraM's with its objective.
  architecture: spectral
  # Size of the codebook.
  codes: 256
  # Codes for each patch. The first tells its spectrum; with 8, they keep the waveform.
  levels: 1
  # Dimensions of a code.
  code_width: 64
  # Dimensions of a patch inside the transformers.
  width: 64
  # Attention heads. They must divide the width.
  heads: 4
  # Transformer blocks before the codebook.
  encoder_blocks: 1
  # Transformer blocks after it.
  decoder_blocks: 1
  # Epochs to train for, in place of steps.
  epochs: null
  # Length of an epoch. Without it, an epoch is one pass over the training windows.
  steps_per_epoch: null
  # Windows in a batch, over all processes together.
  batch_size: 8
  # Train on at most this many of a person's windows, evenly spread.
  windows_per_person: null
  # Batches whose gradients make one step.
  accumulate: 1
  # adamw, adam, or sgd with a momentum of 0.9.
  optimizer: adamw
  # The peak rate.
  learning_rate: 0.003
  # After warm-up: cosine by step, constant, or a cut after each epoch or on each plateau.
  schedule: cosine
  # Share of the steps over which the rate rises to its peak.
  warmup_share: 0.05
  # The cosine's last rate, and the lowest that cuts reach, as a share of the peak.
  final_rate_share: 0.01
  # A cut multiplies the rate by this.
  rate_cut: 0.5
  # A plateau is this many validations with no new lowest loss.
  plateau_validations: 2
  # The optimizer's decay, applied to matrices only.
  weight_decay: 0.01
  # If set, the decay follows a cosine to this value.
  final_weight_decay: null
  # Gradients with a larger norm are scaled down to it.
  clip_norm: 3.0
  # Overrides by the name of a part of the model.
  parts: {}
  # Keep every batch norm's statistics, gain and bias as they start.
  freeze_batch_norm: false
  # auto is bfloat16 where the hardware has it, float16 on other CUDA cards, else float32.
  precision: auto
  # Steps between logged points.
  log_every: 50
  # Steps between validations. The first is before training, and the last after it.
  validate_every: 250
  # At most this many windows, evenly spread, are used for each validation.
  validation_windows: 500
  # Columns of recordings.csv whose values each get a curve of the validation loss.
  validation_groups:
    - dataset
    - subject
  # Weight of the phase loss, beside 1 for amplitude.
  phase_weight: 0.02
  # Weight of the loss that pulls the encoder's output to its code.
  commitment_weight: 2.0
  # Share of a code's moving average that each batch keeps.
  codebook_decay: 0.97
  # A code is moved to the data when its use falls below this share of the mean.
  revive_below: 0.2

audit:
  # Collapsed if fewer codes are used than this share of what even use would reach.
  min_used_share: 0.5
  # Collapsed if perplexity is below this share of what even use would reach.
  min_perplexity_share: 0.25
  # Size of the sample for band errors, stability and what codes reveal. Counts use them all.
  patches: 25000

embedder:
  # (common) The column of recordings.csv whose values should lie close, or event for trials.
  label: subject
  # (common) Optimizer steps to train for.
  steps: 400
  # Which trunks are fused.
  trunks:
    - time
    - spectrum
    - tokenizer
  # The spectrum trunk reads from 1 Hz to here.
  highest_hz: 75
  # Frequency bands for amplitude, narrow at first and then ever wider.
  bands: 40
  # Frequency bands for the correlation between electrodes.
  correlation_bands: 4
  # Learned mixtures of electrodes, in the spectrum trunk.
  spatial_filters: 16
  # Give the spectrum trunk the Fourier phase too, as the phase locking of learned mixtures.
  phase: false
  # Outputs of the time trunk.
  time_filters: 64
  # Outputs of the tokenizer trunk, for each channel.
  tokenizer_outputs: 8
  # Epochs to train for, in place of steps.
  epochs: null
  # Length of an epoch. Without it, an epoch is one pass over the training windows.
  steps_per_epoch: null
  # Windows in a batch, over all processes together.
  batch_size: 48
  # Train on at most this many of a person's windows, evenly spread.
  windows_per_person: null
  # Batches whose gradients make one step.
  accumulate: 1
  # adamw, adam, or sgd with a momentum of 0.9.
  optimizer: adamw
  # The peak rate.
  learning_rate: 0.005
  # After warm-up: cosine by step, constant, or a cut after each epoch or on each plateau.
  schedule: cosine
  # Share of the steps over which the rate rises to its peak.
  warmup_share: 0.05
  # The cosine's last rate, and the lowest that cuts reach, as a share of the peak.
  final_rate_share: 0.01
  # A cut multiplies the rate by this.
  rate_cut: 0.5
  # A plateau is this many validations with no new lowest loss.
  plateau_validations: 2
  # The optimizer's decay, applied to matrices only.
  weight_decay: 0.01
  # If set, the decay follows a cosine to this value.
  final_weight_decay: null
  # Gradients with a larger norm are scaled down to it.
  clip_norm: 3.0
  # Overrides by the name of a part of the model.
  parts:
    spectrum:
      rate_scale: 6.0
      weight_decay_scale: 1.0
      frozen: false
      optimizer: null
      schedule: null
      clip_norm: null
    encoder:
      rate_scale: 1.0
      weight_decay_scale: 1.0
      frozen: true
      optimizer: null
      schedule: null
      clip_norm: null
  # Keep every batch norm's statistics, gain and bias as they start.
  freeze_batch_norm: false
  # auto is bfloat16 where the hardware has it, float16 on other CUDA cards, else float32.
  precision: float32
  # Steps between logged points.
  log_every: 20
  # Steps between validations. The first is before training, and the last after it.
  validate_every: 100
  # At most this many windows, evenly spread, are used for each validation.
  validation_windows: 2000
  # Columns of recordings.csv whose values each get a curve of the validation loss.
  validation_groups:
    - dataset
    - subject
  # A person enrols by their first value in this column, and is probed on the others.
  enrol_by: session
  # Start the tokenizer trunk from the pretrained encoder, and not from random weights.
  pretrained: true
  # Windows of each label in a batch. More are taken if there are too few labels to fill it.
  windows_per_label: 4
  # Losses of pytorch-metric-learning, by name. Their weighted sum is minimised.
  losses:
    SupConLoss:
      arguments:
        temperature: 0.1
      weight: 1.0
      final_weight: null
  # A tuple miner of that library, such as MultiSimilarityMiner.
  miner: null
  # Of the miner's class.
  miner_arguments: {}
  # Draw so many times a batch, and train on each label's hardest windows.
  hard_pool: 1
  # The validation metric that picks the checkpoint. The loss is the least noisy.
  best_by: loss
  # Which way best_by is better. Else: as usual for that metric.
  best_is: null
  # Stop after so many validations with no better score.
  patience: null
  # Also fine-tune an int8 model, and export both as ONNX.
  int8: false
  # Steps of that fine-tuning, at a tenth of the rate.
  int8_steps: 60
  # At most this many training windows, evenly spread, fit the whitening.
  whitening_windows: 4000
  # Train even if the audit's verdict is collapsed.
  allow_collapsed_codebook: false

  # Random changes to training windows.
  augment:
    # Standard deviation of added white noise.
    noise_uv: 0.0
    # Standard deviation of each channel's gain.
    gain_db: 0.0
    # Chance that a channel is zeroed.
    channel_dropout: 0.0
    # Length of a stretch that is zeroed.
    mask_s: 0.0
    # Strength of a mixing of channels that a label's windows share, which makes up new people.
    mixing: 0.0

evaluation:
  # Columns of recordings.csv whose values each get figures of their own.
  groups:
    - dataset
    - subject
  # Of the test people, for the 95% intervals.
  resamples: 200
  # Of each class, that a new person gives to adapt the probe to them.
  calibration_trials: 5

# No stage lists these, so a change to them reruns nothing.
runtime:
  # (common) For the two training stages. auto takes CUDA, else Apple's MPS, else the CPU.
  device: auto
  # For the audit and the final validation.
  evaluation_device: cpu
  # Training processes on each host, with a GPU each. all takes every visible GPU.
  processes: 1
  # Hosts that train together. In a SLURM job, srun starts them.
  hosts: 1
  # HOST:PORT of the first host, for several hosts outside SLURM.
  rendezvous: null
  # Batches that are read ahead of training, by half as many threads.
  prefetch: 2
  # Threads that read recordings. Without it, one for each core, up to 8.
  workers: null
  # Seconds of training between checkpoints.
  checkpoint_every_s: 60.0

# No stage lists these, so a change to them reruns nothing.
tracking:
  # Of the MLflow experiment and of the registered model.
  name: eegloom-demo
