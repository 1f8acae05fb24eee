# The engines and a Prefect worker. Needs the KubeRay operator, and the two secrets of RUNBOOK.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [dask.yaml, prefect-worker.yaml, ray.yaml, settings.yaml]
images:
  - {name: resnet-tw, newName: registry.example.com/resnet-tw}
