"""Check whether `tokenizer.from` still names the same tokenizer. Other studies lack this stage."""

from pathlib import Path

from eegloom.core.console import user_console
from eegloom.orchestration.tokenizer_from import update_from_hash
from eegloom.study.params import read_params

with user_console():
    update_from_hash(read_params().tokenizer.earlier, trained=Path("outputs/tokenizer"))
