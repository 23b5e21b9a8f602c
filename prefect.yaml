# `eegloom deploy` fills in the names, the repository and the schedule, adds a deployment for each
# pool in dvc.yaml, and runs `prefect deploy --all`. It keeps your other edits.
pull:
  - prefect.deployments.steps.git_clone:
      repository: to-be-filled-in
      branch: main

deployments:
  # The pipeline comes first. It only waits for its stages, so it has a pool of its own.
  - name: eegloom
    entrypoint: flows/pipeline.py:pipeline
    schedules: []
    work_pool:
      name: eegloom-flow
      job_variables: &variables
        env:
          PREFECT_FLOWS_HEARTBEAT_FREQUENCY: '30'
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: 'false'
          DO_NOT_TRACK: '1'
  - name: eegloom-on-eegloom-cpu
    entrypoint: flows/pipeline.py:stage
    work_pool:
      name: eegloom-cpu
      job_variables: *variables
  - name: eegloom-on-eegloom-gpu
    entrypoint: flows/pipeline.py:stage
    work_pool:
      name: eegloom-gpu
      job_variables: *variables
