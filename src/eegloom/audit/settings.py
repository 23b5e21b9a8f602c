"""Settings of the audit_codebook stage."""

from pydantic import Field

from eegloom.core.section import Section


class AuditSettings(Section):
    min_used_share: float = Field(0.5, ge=0, le=1)
    """Collapsed if fewer codes are used than this share of what even use would reach."""
    min_perplexity_share: float = Field(0.25, ge=0, le=1)
    """Collapsed if perplexity is below this share of what even use would reach."""
    patches: int = Field(25_000, ge=1)
    """Size of the sample for band errors, stability and what codes reveal. Counts use them all."""
