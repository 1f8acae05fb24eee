apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: prefect-worker}
  template:
    metadata:
      labels: {app: prefect-worker}
    spec:
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: dask-tls}}
        - {name: pipeline, configMap: {name: resnet-tw-pipeline}}
      containers:
        - name: worker
          image: resnet-tw:cpu
          command: [prefect, worker, start, --pool=resnet-tw, --type=process]
          envFrom:
            - configMapRef: {name: resnet-tw}
            - secretRef: {name: resnet-tw}
          volumeMounts:
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
            - {name: pipeline, mountPath: /etc/resnet-tw, readOnly: true}
          resources:
            limits: {cpu: "1", memory: 4Gi}
