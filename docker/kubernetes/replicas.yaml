# The replicas keep nothing. They are a StatefulSet only for their lasting names, on which nginx
# hashes, so that a restart moves no session but those of the replica that is away.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stepwell
spec:
  replicas: 3
  ordinals: {start: 1}
  podManagementPolicy: Parallel
  # Time for nginx to take a replica back before the next one leaves.
  minReadySeconds: 5
  serviceName: replicas
  selector:
    matchLabels: {app.kubernetes.io/name: stepwell}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stepwell}
    spec:
      automountServiceAccountToken: false
      # These variables would begin with STEPWELL_, as flags do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: stepwell}
      containers:
        - name: stepwell
          image: stepwell
          args:
            - --tls-cert=/etc/stepwell/tls.crt
            - --tls-key=/etc/stepwell/tls.key
            - --token-file=/etc/stepwell/tokens
            - --metrics-listen=0.0.0.0:9090
            - --log-format=json
          env:
            - name: STEPWELL_STORE
              valueFrom:
                secretKeyRef: {name: stepwell-store, key: url}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          # The kubelet's own gRPC probe cannot use TLS. Only readiness follows the database.
          startupProbe: &live
            exec:
              command: [stepwell, health, --live]
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            <<: *live
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [stepwell, health]
            timeoutSeconds: 5
            periodSeconds: 5
          # The server admits work up to 80% of the memory limit.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "4", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /etc/stepwell, readOnly: true}
      volumes:
        - name: credentials
          secret: {secretName: stepwell-credentials, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stepwell
spec:
  maxUnavailable: 1
  # Otherwise no node could be drained while the database is down.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: stepwell}
---
# Lists every replica, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stepwell}
  ports: [{name: metrics, port: 9090}]
---
# nginx looks up the names in nginx.conf once, so each needs an address that outlives its pod.
apiVersion: v1
kind: Service
metadata:
  name: replica-1
spec:
  selector: {statefulset.kubernetes.io/pod-name: stepwell-1}
  ports: [{name: grpc, port: 50051}]
---
apiVersion: v1
kind: Service
metadata:
  name: replica-2
spec:
  selector: {statefulset.kubernetes.io/pod-name: stepwell-2}
  ports: [{name: grpc, port: 50051}]
---
apiVersion: v1
kind: Service
metadata:
  name: replica-3
spec:
  selector: {statefulset.kubernetes.io/pod-name: stepwell-3}
  ports: [{name: grpc, port: 50051}]
