"""Train an encoder to fill in hidden patches. It reads no labels, and by default does nothing."""

from eegloom.orchestration.stage.no_encoder import skip_if_no_encoder

# The imports take seconds, which a study without an encoder is spared.
if not skip_if_no_encoder():
    from eegloom.orchestration.stage.frame import OUTPUTS
    from eegloom.audit.verdict import Verdict
    from eegloom.corpus.store import Corpus
    from eegloom.encoder.network import Encoder
    from eegloom.encoder.pretrain import pretrain_encoder
    from eegloom.orchestration.stage.sources import fetch_earlier
    from eegloom.orchestration.stage.training import training_stage
    from eegloom.tokenizer.network import Tokenizer

    with (
        training_stage("pretrain_encoder", section="encoder") as stage,
        fetch_earlier("encoder_from", stage.settings.encoder.earlier) as earlier_folder,
    ):
        settings, tokenizer = stage.settings.encoder, None
        earlier = Encoder.load(earlier_folder) if earlier_folder else None
        if earlier and not settings.is_trained:
            stage.pass_on(earlier.save, OUTPUTS / "encoder", earlier.config.provenance)
        else:
            if settings.token_weight:
                verdict = Verdict.load(OUTPUTS / "audit")
                verdict.enforce("encoder", allow_collapsed=settings.allow_collapsed_codebook)
                tokenizer = Tokenizer.load(OUTPUTS / "tokenizer")
            training = Corpus.open_signals(OUTPUTS / "corpus/train")
            validation = Corpus.open_signals(OUTPUTS / "corpus/validation")
            encoder, state = pretrain_encoder(
                training, validation, tokenizer, settings, stage.job, earlier
            )
            stage.finish(encoder.save, OUTPUTS / "encoder", state, encoder.config.provenance)
