"""Running the pipeline: the only code that imports DVC or Prefect."""

from eegloom.core.startup import tune_process

tune_process()
