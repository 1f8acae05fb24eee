# The flows of `resnet-tw serve`, for a work pool whose workers have resnet-tw installed.
#
#     prefect work-pool create resnet-tw --type process
#     prefect --no-prompt deploy --all --prefect-file deploy/prefect.yaml
#
# The schedules are the ones below: a work pool does not read those in the TOML file.
name: resnet-tw

# The flows are imported from the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  pipeline: &pipeline
    name: pipeline
    work_pool:
      name: resnet-tw
    parameters:
      config: /etc/resnet-tw/pipeline.toml # A path on the worker, or any fsspec URL.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

deployments:
  - <<: *pipeline
    entrypoint: tw_flows.pipeline.run_pipeline
    schedules:
      - cron: "0 * * * *"
  - <<: *pipeline
    entrypoint: tw_flows.retraining.retrain
    schedules:
      - cron: "30 3 * * 0"
        active: false
