apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app: dask-scheduler}
  ports:
    - {name: tls, port: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app: dask-scheduler}
  template:
    metadata:
      labels: {app: dask-scheduler}
    spec:
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: dask-tls}}
      containers:
        - name: scheduler
          image: resnet-tw:cpu
          command:
            [dask, scheduler, --protocol=tls, --port=8786, "--dashboard-address=127.0.0.1:8787"]
          envFrom:
            - configMapRef: {name: resnet-tw}
          volumeMounts:
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
          resources:
            limits: {cpu: "1", memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-worker
spec:
  replicas: 8
  selector:
    matchLabels: {app: dask-worker}
  template:
    metadata:
      labels: {app: dask-worker}
    spec:
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: dask-tls}}
      containers:
        - name: worker
          image: resnet-tw:cpu
          command:
            - dask
            - worker
            - tls://dask-scheduler:8786
            - --nthreads=1
            - --dashboard-address=127.0.0.1:0
          envFrom:
            - configMapRef: {name: resnet-tw}
            - secretRef: {name: resnet-tw}
          volumeMounts:
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
          resources:
            limits: {cpu: "1", memory: 2Gi}
