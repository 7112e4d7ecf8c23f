apiVersion: apps/v1
kind: Deployment
metadata:
  name: logitgate
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: logitgate
  strategy:
    # An update needs one spare GPU. Without one, swap these two numbers.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  progressDeadlineSeconds: 2400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: logitgate
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        prometheus.io/path: /metrics
    spec:
      # 10 s of preStop, drain_seconds, and 20 s for the last errors and the engine's exit.
      terminationGracePeriodSeconds: 120
      # The Service would set LOGITGATE_PORT to tcp://..., which the server reads as its port.
      enableServiceLinks: false
      # The pause container is then process 1, and reaps what a dead engine leaves.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 2000
        runAsGroup: 0
        # A claim's volume belongs to root, and the server could not write to it.
        fsGroup: 2000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: logitgate
          image: logitgate
          args: [--config=/etc/logitgate/profile.yaml, --host=0.0.0.0, --port=8000]
          env:
            - name: LOGITGATE_API_KEYS
              valueFrom:
                secretKeyRef:
                  name: logitgate
                  key: api-keys
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef:
                  name: logitgate
                  key: hf-token
                  optional: true
          ports:
            - name: http
              containerPort: 8000
          # The port opens once the model is loaded and has answered. A download may come first.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          # A dead engine ends the server by itself. This restarts one that hangs.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the port at once, so the pod must leave the Service first.
            preStop:
              sleep: {seconds: 10}
          resources:
            requests:
              cpu: "8"
              memory: 24Gi
            limits:
              # The server counts its cores by this limit, and starts a front end for each eight.
              cpu: "8"
              memory: 24Gi
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: profile, mountPath: /etc/logitgate, readOnly: true}
            - {name: cache, mountPath: /home/vllm/.cache}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: profile
          configMap:
            name: logitgate
        # Models and compiled kernels. A ReadWriteMany claim spares each new pod the download.
        - name: cache
          emptyDir: {}
        # vLLM's processes talk through it.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
