# One alignment on the Dask workers. It removes itself a day after it ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: resnet-tw-align
spec:
  backoffLimit: 3 # Each attempt skips the partitions that are done.
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: dask-tls}}
      containers:
        - name: align
          image: registry.example.com/resnet-tw:cpu
          command:
            - resnet-tw
            - align
            - s3://BUCKET/series.zarr
            - --model=s3://BUCKET/model
            - --out=s3://BUCKET/aligned.zarr
            - --dask=tls://dask-scheduler:8786
          envFrom:
            - configMapRef: {name: resnet-tw}
            - secretRef: {name: resnet-tw}
          volumeMounts:
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
          resources:
            limits: {cpu: "1", memory: 2Gi}
