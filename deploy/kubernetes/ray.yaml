apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: resnet-tw
spec:
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        securityContext: {runAsNonRoot: true}
        containers:
          - name: head
            image: resnet-tw:cuda
            # The operator's init container copies env but not envFrom, and needs the token.
            env: &token
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: resnet-tw, key: RAY_AUTH_TOKEN}
            envFrom: &settings
              - configMapRef: {name: resnet-tw}
              - secretRef: {name: resnet-tw}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
              - {name: client, containerPort: 10001}
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          securityContext: {runAsNonRoot: true}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: resnet-tw:cuda
              env: *token
              envFrom: *settings
              resources:
                limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}
