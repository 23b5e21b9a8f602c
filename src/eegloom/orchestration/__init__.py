"""Running the pipeline: the only code that imports DVC or Prefect."""

from eegloom.core.startup import collect_garbage_rarely

collect_garbage_rarely()
