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
  # (common) Frequencies above this are filtered out. The limit is 0.4 times preprocess.rate_hz.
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
  # Set the sampling rate of arrays, and of text files that have no time column.
  file_rate_hz: null
  # Name, in order, every column of a text file or channel of an array, such as [time, C3, C4,
  # other]. A file that names electrodes itself keeps its own names.
  column_names: null
  # Set the unit (s, ms, us or ns) of a time column whose name does not state one.
  time_unit: null
  # Name the column, trigger channel or marker stream that holds the events' codes. By default,
  # those with usual names such as trial_type, Marker and Status do.
  events_column: null
  # Set how many seconds each line of a list of sleep stages lasts, such as 30. With null, the list
  # must span its recording.
  stage_s: null
  # Name one of MNE's readers, such as ant for read_raw_ant. By default the extension decides.
  reader: null
  # These arguments are passed to MNE's reader, such as {data_format: int32}. For a .mat file
  # {variable: NAME} chooses a variable, and for XDF {stream: NAME} a stream.
  reader_options: {}
  # Name the cap of numbered channels, such as biosemi64, GSN-HydroCel-129 or openbci8.
  montage: null
  # With true, the sockets of that cap that lie at no place of the 10-10 system are left out.
  standard_places_only: false
  # Map labels in the files to electrodes, such as {Right AUX: POz}. This overrules montage.
  rename: {}
  # The model also reads these channels that are not EEG, such as [EOG horizontal, EMG chin] for
  # sleep staging. They are filtered as the EEG is, and keep their own reference.
  extra_channels: []
  # Name the EOG channels, such as [HEOG, VEOG], by which preprocess.clean removes eye movements.
  # They serve for nothing else. By default, the electrodes beside the eyes stand in for them.
  eye_channels: []
  # Choose recorded, average, or channels whose mean is subtracted, such as [M1, M2].
  reference: recorded
  # A new window starts every so many seconds. With null, windows run back to back, unless they
  # slide over events, whose length then sets the step.
  stride_s: null
  # Every recording is resampled to this rate.
  rate_hz: 200
  # These frequencies are notched out, such as [50]. With auto, they are those that the training
  # recordings state or show.
  mains_hz: auto
  # The model corrects each window for these artefacts: eyes subtracts blinks and gaze, and bursts
  # removes short, loud ones. Scores often fall, and then owe more to the brain.
  clean: []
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
  # Time that none of those events covers gets this class, such as bckg between seizures. With null,
  # it gives no trials.
  background: null
  # Events with these codes mark time that nobody scored, which is then no background.
  unscored: []
  # Baseline correction subtracts the mean of each window's first baseline_s seconds. For the 0.2 s
  # before an event, write 0.2 here and -0.2 in event_offset_s.
  baseline_s: null
  # With onset, each event gives one trial. With interval, an event that has a duration, such as a
  # sleep stage, gives a trial for every window inside it. With auto, only events of 10 s or more
  # do. With sliding, which a target of events implies, windows cover all the time, and have the
  # class at their centre.
  event_windows: auto
  # Each event begins a trial of this many seconds, which holds several windows. A stream then gives
  # the trial's command as soon as they are evidence enough.
  trial_s: null
  # Samples are stored as this type. With float16, the corpus takes half the disk space.
  store_as: float32
  # This gives a dataset other values of these settings, such as {clinic: {unit: mV}}.
  datasets: {}

split:
  # (common) Recordings that share this value stay in one split. It can be subject, session,
  # recording, or another column of recordings.csv. If embedder.label belongs to the person, as a
  # diagnosis does, and this column would divide people, subject is used.
  by: subject
  # This share of the people (or of the values of split.by) chooses the best checkpoint and audits
  # the codebook.
  validation: 0.15
  # This share of the people (or of the values of split.by) is kept for the final score, unless
  # recordings.csv names the test recordings.
  test: 0.2

# The tokenizer learns, without labels, to turn each second of each channel into a code.
tokenizer:
  # (common) Training takes this many optimizer steps, unless epochs is set.
  steps: 300
  # (common) Training starts from this saved tokenizer or model, such as ../first/outputs/model, and
  # keeps the shape of its network. With steps set to 0, it is reused as it is.
  from: null
  # The network is either spectral, which is made for a few hours of EEG, or labram, which has
  # LaBraM's architecture and objective.
  architecture: spectral
  # The codebook holds this many codes. Each patch (one second of one channel) takes one of them.
  codes: 256
  # Each patch gets this many codes. The first describes its spectrum, and about 8 are enough to
  # decode its waveform.
  levels: 1
  # Each code is a vector with this many dimensions.
  code_width: 64
  # Inside the transformers, each patch is a vector with this many dimensions.
  width: 64
  # Each transformer block has this many attention heads. The number must divide width.
  heads: 4
  # The encoder, which comes before the codebook, has this many transformer blocks.
  encoder_blocks: 1
  # The decoder, which predicts spectra from codes, has this many transformer blocks.
  decoder_blocks: 1
  # If this is set, training lasts this many epochs and steps is ignored.
  epochs: null
  # An epoch lasts this many steps. With null, it is one pass over the training windows.
  steps_per_epoch: null
  # A batch holds this many windows. Several processes share one batch between them.
  batch_size: 12
  # Training uses at most this many windows of each person, evenly spread. With null, it uses them
  # all.
  windows_per_person: null
  # Each step averages the gradients of this many batches, which makes a larger batch without using
  # more memory.
  accumulate: 1
  # The optimizer is adamw, adam, sgd (with a momentum of 0.9) or muon. That one trains the linear
  # layers' matrices, and leaves all other weights to adamw.
  optimizer: muon
  # The learning rate reaches this peak at the end of the warm-up.
  learning_rate: 0.003
  # After the warm-up, the learning rate falls smoothly (cosine), falls in a straight line over the
  # last 60% of the steps (trapezoid), stays as it is (constant), or is cut after each epoch (epoch)
  # or when the validation loss stalls (plateau).
  schedule: trapezoid
  # The learning rate rises to its peak over this share of the steps.
  warmup_share: 0.05
  # The learning rate never decays below this share of its peak. The cosine schedule ends there.
  final_rate_share: 0.01
  # The epoch and plateau schedules multiply the learning rate by this at each cut.
  rate_cut: 0.5
  # The plateau schedule cuts the learning rate after this many validations with no new lowest loss.
  plateau_validations: 2
  # The optimizer decays the weights with this strength. Biases and normalisation gains are not
  # decayed.
  weight_decay: 0.01
  # If this is set, the weight decay moves to this value along a cosine during training.
  final_weight_decay: null
  # Gradients with a larger norm than this are scaled down to it. With null, they are not clipped.
  clip_norm: 3.0
  # This freezes named parts of the model or trains them differently, such as {encoder: {frozen:
  # true}} or {encoder: {rate_scale: 0.1}}.
  parts: {}
  # With true, no batch norm's statistics, gain or bias change in training.
  freeze_batch_norm: false
  # Training computes in float32, bfloat16 or float16. With auto, it is bfloat16 where the hardware
  # has it, float16 on other CUDA cards, and float32 elsewhere. tf32 is float32 with quicker and
  # coarser matrix products, on the CUDA cards that have them.
  precision: auto
  # The training curves get a point every so many steps.
  log_every: 50
  # The model is validated every so many steps, and also before and after training.
  validate_every: 150
  # Each validation uses at most this many windows, evenly spread.
  validation_windows: 500
  # The validation loss gets a curve for each value in these columns of recordings.csv.
  validation_groups:
    - dataset
    - subject
  # The loss on the predicted phase has this weight. The loss on amplitude has a weight of 1.
  phase_weight: 0.02
  # The commitment loss, which pulls the encoder's output towards its code, has this weight. Above
  # about a tenth of code_width, it keeps the encoder from learning.
  commitment_weight: 4.0
  # Each code is a moving average that keeps this share of its past at each batch. Lower values let
  # the codes move faster.
  codebook_decay: 0.95
  # Over the second half of training the decay moves to this value, so that the codes settle. With
  # null, it stays as it is.
  final_codebook_decay: 0.995
  # A code whose use falls below this share of the mean is moved onto a patch of the current batch.
  # With 0, unused codes stay where they are.
  revive_below: 0.2

# The audit checks that the tokenizer uses its whole codebook, and not only a few codes.
audit:
  # The codebook counts as collapsed if the validation patches use fewer codes than this share of
  # what evenly drawn codes would.
  min_used_share: 0.5
  # The codebook counts as collapsed if its perplexity (the effective number of codes in use) is
  # below this share of what evenly drawn codes would reach.
  min_perplexity_share: 0.25
  # Errors by band, stability under noise and what the codes reveal are measured on about this many
  # validation patches. Codes are always counted on all of them.
  patches: 25000

# The encoder learns, without labels, to predict hidden patches. The embedder can use it.
encoder:
  # (common) Pretraining takes this many steps, such as 3000. With 0, and without from, there is no
  # encoder.
  steps: 0
  # (common) Training starts from this saved encoder or model, such as ../first/outputs/model, and
  # keeps the shape of its network. With steps set to 0, it is reused as it is.
  from: null
  # Each patch is a vector with this many dimensions.
  width: 64
  # Each attention layer has this many heads. The number must divide width.
  heads: 4
  # The encoder has this many blocks. Each attends across channels, and then across time.
  blocks: 1
  # If this is set, training lasts this many epochs and steps is ignored.
  epochs: null
  # An epoch lasts this many steps. With null, it is one pass over the training windows.
  steps_per_epoch: null
  # A batch holds this many windows. Several processes share one batch between them.
  batch_size: 16
  # Training uses at most this many windows of each person, evenly spread. With null, it uses them
  # all.
  windows_per_person: null
  # Each step averages the gradients of this many batches, which makes a larger batch without using
  # more memory.
  accumulate: 1
  # The optimizer is adamw, adam, sgd (with a momentum of 0.9) or muon. That one trains the linear
  # layers' matrices, and leaves all other weights to adamw.
  optimizer: adamw
  # The learning rate reaches this peak at the end of the warm-up.
  learning_rate: 0.002
  # After the warm-up, the learning rate falls smoothly (cosine), falls in a straight line over the
  # last 60% of the steps (trapezoid), stays as it is (constant), or is cut after each epoch (epoch)
  # or when the validation loss stalls (plateau).
  schedule: cosine
  # The learning rate rises to its peak over this share of the steps.
  warmup_share: 0.05
  # The learning rate never decays below this share of its peak. The cosine schedule ends there.
  final_rate_share: 0.01
  # The epoch and plateau schedules multiply the learning rate by this at each cut.
  rate_cut: 0.5
  # The plateau schedule cuts the learning rate after this many validations with no new lowest loss.
  plateau_validations: 2
  # The optimizer decays the weights with this strength. Biases and normalisation gains are not
  # decayed.
  weight_decay: 0.05
  # If this is set, the weight decay moves to this value along a cosine during training.
  final_weight_decay: null
  # Gradients with a larger norm than this are scaled down to it. With null, they are not clipped.
  clip_norm: 3.0
  # This freezes named parts of the model or trains them differently, such as {encoder: {frozen:
  # true}} or {encoder: {rate_scale: 0.1}}.
  parts: {}
  # With true, no batch norm's statistics, gain or bias change in training.
  freeze_batch_norm: false
  # Training computes in float32, bfloat16 or float16. With auto, it is bfloat16 where the hardware
  # has it, float16 on other CUDA cards, and float32 elsewhere. tf32 is float32 with quicker and
  # coarser matrix products, on the CUDA cards that have them.
  precision: float32
  # The training curves get a point every so many steps.
  log_every: 50
  # The model is validated every so many steps, and also before and after training.
  validate_every: 500
  # Each validation uses at most this many windows, evenly spread.
  validation_windows: 500
  # The validation loss gets a curve for each value in these columns of recordings.csv.
  validation_groups:
    - dataset
    - subject
  # This share of each window's patches is hidden, in blocks over space and time.
  hidden_share: 0.5
  # Pretraining reads at most this many channels of a window, drawn anew each time.
  max_channels: 32
  # The loss on the hidden patches' tokens has this weight. With 0, no tokens are used.
  token_weight: 0.02
  # The loss on the hidden patches' spectra has this weight.
  spectrum_weight: 1.0
  # If true, tokens are predicted even if the audit found the codebook collapsed.
  allow_collapsed_codebook: false

embedder:
  # (common) The model predicts this column of recordings.csv. For trials, write event.
  label: subject
  # (common) Training takes this many optimizer steps, unless epochs is set. With null, it takes
  # 400. If effort is best, it then takes enough for 100 epochs, from 400 to 1200.
  steps: null
  # Trunks that read spectra do so from 1 Hz up to this frequency.
  highest_hz: 75
  # Spectra are pooled into this many bands, narrow at first and then ever wider.
  bands: 40
  # The correlation trunk compares channels in this many bands.
  correlation_bands: 4
  # The spectrum trunk learns this many mixtures of channels.
  spatial_filters: 16
  # The time trunk learns this many filters.
  time_filters: 64
  # The tokenizer trunk gives this many features for each channel.
  tokenizer_outputs: 8
  # Of a denser cap, trunks with features for each channel or pair read this many, spread over the
  # scalp. Trunks that mix the channels read them all. With null, every trunk does.
  max_channels: 64
  # If this is set, training lasts this many epochs and steps is ignored.
  epochs: null
  # An epoch lasts this many steps. With null, it is one pass over the training windows.
  steps_per_epoch: null
  # A batch holds this many windows. Several processes share one batch between them.
  batch_size: 48
  # Training uses at most this many windows of each person, evenly spread. With null, it uses them
  # all.
  windows_per_person: null
  # Each step averages the gradients of this many batches, which makes a larger batch without using
  # more memory.
  accumulate: 1
  # The optimizer is adamw, adam, sgd (with a momentum of 0.9) or muon. That one trains the linear
  # layers' matrices, and leaves all other weights to adamw.
  optimizer: adamw
  # The learning rate reaches this peak at the end of the warm-up.
  learning_rate: 0.005
  # After the warm-up, the learning rate falls smoothly (cosine), falls in a straight line over the
  # last 60% of the steps (trapezoid), stays as it is (constant), or is cut after each epoch (epoch)
  # or when the validation loss stalls (plateau).
  schedule: cosine
  # The learning rate rises to its peak over this share of the steps.
  warmup_share: 0.05
  # The learning rate never decays below this share of its peak. The cosine schedule ends there.
  final_rate_share: 0.01
  # The epoch and plateau schedules multiply the learning rate by this at each cut.
  rate_cut: 0.5
  # The plateau schedule cuts the learning rate after this many validations with no new lowest loss.
  plateau_validations: 2
  # The optimizer decays the weights with this strength. Biases and normalisation gains are not
  # decayed.
  weight_decay: 0.01
  # If this is set, the weight decay moves to this value along a cosine during training.
  final_weight_decay: null
  # Gradients with a larger norm than this are scaled down to it. With null, they are not clipped.
  clip_norm: 3.0
  # This freezes named parts of the model or trains them differently, such as {encoder: {frozen:
  # true}} or {encoder: {rate_scale: 0.1}}.
  parts:
    spectrum:
      rate_scale: 6.0
      weight_decay_scale: 1.0
      frozen: false
      optimizer: null
      schedule: null
      clip_norm: null
    compact:
      rate_scale: 2.0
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
  # With true, no batch norm's statistics, gain or bias change in training.
  freeze_batch_norm: false
  # Training computes in float32, bfloat16 or float16. With auto, it is bfloat16 where the hardware
  # has it, float16 on other CUDA cards, and float32 elsewhere. tf32 is float32 with quicker and
  # coarser matrix products, on the CUDA cards that have them.
  precision: float32
  # The training curves get a point every so many steps.
  log_every: 20
  # The model is validated every so many steps, and also before and after training.
  validate_every: 100
  # Each validation uses at most this many windows, evenly spread.
  validation_windows: 2000
  # The validation loss gets a curve for each value in these columns of recordings.csv.
  validation_groups:
    - dataset
    - subject
  # Is the label an identity (which new people enrol for), classes, or a value? With auto, subject
  # is an identity, numbers such as ages are a value, and anything else is classes. With events, the
  # model detects preprocess.events in continuous recordings.
  target: auto
  # For classes and values, quick fits fewer trunks than standard, and best also trains a network.
  # For an identity, quick takes no gradient steps.
  effort: standard
  # If true, neighbouring windows inform each other's classes, which suits classes that last. With
  # auto, they do for sleep stages.
  neighbours: false
  # A person is enrolled by their first value in this column, and recognised in the others.
  enrol_by: session
  # These trunks give the features, and the readout finds which to trust. auto stands for those that
  # suit the target, and others can be named beside it, as in [auto, tokenizer].
  trunks:
    - auto
  # Other people's networks become trunks under these names, such as {cbramod: {braindecode:
  # CBraMod, weights: braindecode/cbramod-pretrained}}. auto includes them.
  networks: {}
  # If true, spectrum also brings the phase trunk: the phase locking of learned mixtures.
  phase: false
  # If false, the tokenizer trunk, the encoder trunk and the networks start from random weights and
  # not the pretrained ones.
  pretrained: true
  # A batch has this many windows of each label, or more if there are too few labels.
  windows_per_label: 4
  # The trunks time, spectrum, phase and tokenizer learn from the weighted sum of these losses of
  # pytorch-metric-learning.
  losses:
    SupConLoss:
      arguments:
        temperature: 0.1
      weight: 1.0
      final_weight: null
  # This miner of that library, such as MultiSimilarityMiner, picks the tuples to learn from.
  miner: null
  # Arguments for the miner, such as {epsilon: 0.1}.
  miner_arguments: {}
  # Each step draws this many batches, and trains on each label's hardest windows among them.
  hard_pool: 1
  # This validation metric picks the checkpoint that is kept. With auto, it is the least noisy: loss
  # for an identity, and otherwise held_out_loss, which takes in all the folds.
  best_by: auto
  # Write highest or lowest to overrule the usual direction of that metric.
  best_is: null
  # Training stops after this many validations with no better score.
  patience: null
  # If true, an int8 model is fine-tuned too, and both are exported as ONNX.
  int8: false
  # That fine-tuning takes this many steps, at a tenth of the learning rate.
  int8_steps: 60
  # The readout chooses its hyperparameters and trunk weights on at most this many training windows,
  # evenly spread. Their features are held in memory.
  whitening_windows: 4000
  # If there are more, the readout is at last fitted on up to this many, or with null on all. That
  # takes time, and no more memory.
  readout_windows: 100000
  # If true, the tokenizer trunk is used even if the audit found the codebook collapsed. Otherwise
  # auto leaves it out, and naming it in trunks is an error.
  allow_collapsed_codebook: false

  # Training windows can be changed at random. A value of 0 switches that change off.
  augment:
    # White noise with this standard deviation is added.
    noise_uv: 0.0
    # Each channel gets a random gain with this standard deviation.
    gain_db: 0.0
    # Each channel is zeroed with this probability.
    channel_dropout: 0.0
    # A segment of this length is zeroed.
    mask_s: 0.0
    # Channels are mixed this strongly, alike for a label's windows, which makes up new people.
    mixing: 0.0

  # The encoder trunk and other people's networks train like this, unless they are frozen.
  fine_tuning:
    # Their top layer's rate reaches this peak. Their heads have the embedder's own rate.
    learning_rate: 0.001
    # For this share of the steps, only the head of a pretrained one learns.
    head_share: 0.25
    # Each layer of a pretrained one has this share of the rate of the layer above.
    layer_decay: 0.75

  # These apply if the target is events.
  detection:
    # The detector finds as many events as it can at this rate of false alarms on held-out people.
    # With null, it aims for the best F1.
    false_alarms_per_hour: null
    # With szcore, events are scored as seizures are. With overlap, each detection matches at most
    # one event. auto takes szcore for events that last 10 s or more and lie minutes apart.
    scoring: auto
    # With overlap, a hit needs this intersection over union.
    least_overlap: 0.3

  # These turn the classes of cued trials into the commands of a BCI.
  commands:
    # This class, such as rest, is no command. With null, a stream gives only probabilities.
    idle: null
    # Held-out people get at most this many commands in a minute of the idle class.
    false_per_minute: 1.0
    # No command follows another within this many seconds.
    refractory_s: 1.0

evaluation:
  # Each value in these columns of recordings.csv is also scored by itself.
  groups:
    - dataset
    - subject
  # Each of these columns, such as [age, site], is a control and gives subgroups. With null, they
  # are whichever of age, sex, gender and site the recordings have.
  covariates: null
  # If each person has one class, sensitivity and specificity are given for this one. With null, it
  # is the other of two classes if one has a name such as control or healthy.
  positive_class: null
  # A person counts as positive if that class's mean probability is above this. Choose it before you
  # see a test.
  positive_above: 0.5
  # The class averages are drawn at these channels, such as [Fz, Cz, Pz]. By default they are drawn
  # at the one where the classes differ most.
  average_channels: []
  # The figures for a paper have this format.
  figure_format: svg
  # A study of classes, a value or events is also cross-validated in this many folds, if it tests
  # fewer than 20 people and recordings.csv does not name them. With 0, it is not.
  folds: 3
  # The 95% intervals come from this many resamples of the test people.
  resamples: 200
  # validation.json gives the gain from calibrating with this many labelled trials of each class.
  # The report also shows other amounts.
  calibration_trials: 5
  # For classes and values, this many test windows show which electrodes, times and bands the model
  # depends on. With 0, that is left out.
  dependence_windows: 300
  # For classes and values, braindecode's EEGNet is trained for this many steps as a baseline, if
  # braindecode is installed. With 0, it is left out.
  eegnet_steps: 600
  # This many test windows show what a cap with half or a quarter of the channels costs. With 0,
  # that is left out.
  fewer_channels_windows: 400
  # If true, a model with a pretrained trunk is trained again from random weights, to show what
  # pretraining brought. With auto, that is done unless the only such trunk is the tokenizer.
  twin: auto
  # These networks are trained and scored beside the model, such as {shallow: {braindecode:
  # ShallowFBCSPNet}}. They are described as in embedder.networks.
  rivals: {}
  # Each of those that is not frozen trains for this many steps.
  rival_steps: 1000

tuning:
  # eegloom tune searches these settings of embedder and preprocess, each among its choices or in
  # its range, such as {embedder.bands: [20, 40], preprocess.low_pass_hz: {low: 20, high: 45}}. If
  # this is empty, it searches some that suit the target.
  space: {}
  # The search tries this many settings.
  trials: 20
  # eegloom tune --apply keeps here the values that it replaced. While there are any, each fold of a
  # cross-validation tunes anew from them, so that its test people have chosen nothing.
  replaced: {}

# These settings describe the machine. Changing them reruns no stage.
runtime:
  # (common) Training runs on this device: cuda, mps (Apple's GPU) or cpu. With auto, it is the
  # first of those that the machine has.
  device: auto
  # The codebook's audit and the final validation run on this device.
  evaluation_device: cpu
  # Each host runs this many training processes, with one GPU each. With all, it runs one for every
  # visible GPU.
  processes: 1
  # This many hosts train together. In a SLURM job, srun starts them.
  hosts: 1
  # Outside SLURM, several hosts meet at this address of the first one, such as node1:29500.
  rendezvous: null
  # If true, torch.compile speeds up the transformers' training steps. That takes about a minute at
  # first, and a C++ compiler.
  compile: false
  # This many batches are read ahead of training, by half as many threads.
  prefetch: 2
  # This many threads read recordings. With null, there is one for each core, up to 8.
  workers: null
  # Training saves a checkpoint to resume from every so many seconds.
  checkpoint_every_s: 60.0

# How the study appears in MLflow. A change here reruns no stage.
tracking:
  # The MLflow experiment and the registered model get this name, as in models:/NAME@champion.
  name: eegloom-demo
