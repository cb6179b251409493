# Sends each session to one replica, by the hash in nginx.conf. Every nginx pod picks the same one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nginx
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: nginx}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nginx}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: nginx}
      containers:
        - name: nginx
          image: nginx:stable
          ports:
            - {name: grpc, containerPort: 50051}
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          livenessProbe:
            tcpSocket: {port: grpc}
          lifecycle:
            # Keeps listening until the Service has stopped sending it connections.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/nginx, readOnly: true}
            - {name: certificate, mountPath: /etc/stepwell, readOnly: true}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - name: configuration
          configMap: {name: nginx}
        - name: certificate
          secret:
            secretName: stepwell-credentials
            defaultMode: 0440
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
        - name: temporary
          emptyDir: {sizeLimit: 16Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nginx
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nginx}
---
# What clients connect to.
apiVersion: v1
kind: Service
metadata:
  name: stepwell
spec:
  selector: {app.kubernetes.io/name: nginx}
  ports: [{name: grpc, port: 50051}]
