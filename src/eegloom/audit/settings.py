"""Settings of the audit_codebook stage."""

from pydantic import Field

from eegloom.core.section import Section


class AuditSettings(Section):
    """The audit checks that the tokenizer uses its whole codebook, and not only a few codes."""

    min_used_share: float = Field(0.5, ge=0, le=1)
    """The codebook counts as collapsed if the validation patches use fewer codes than this share of
    what evenly drawn codes would."""
    min_perplexity_share: float = Field(0.25, ge=0, le=1)
    """The codebook counts as collapsed if its perplexity (the effective number of codes in use) is
    below this share of what evenly drawn codes would reach."""
    patches: int = Field(25_000, ge=1)
    """Errors by band, stability under noise and what the codes reveal are measured on about this
    many validation patches. Codes are always counted on all of them."""
