"""The pipeline on Prefect: tasks, dispatch to work pools, deployments and summaries."""
