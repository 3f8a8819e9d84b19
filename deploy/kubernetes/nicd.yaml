# nicd on every node labelled nicd/enabled=true. See docs/operate/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: nicd
  labels:
    # The host's network and directories need this level.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nicd
  namespace: nicd
data:
  nicd.toml: |
    [[interface]]
    device = "mlx5_0"

    [[flow]]
    name = "feed"
    udp = 12345
    allow_group = "4000"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nicd
  namespace: nicd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nicd
  updateStrategy:
    # A second daemon on a node is refused, so the old one goes first.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nicd
    spec:
      nodeSelector:
        nicd/enabled: "true"
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      containers:
        - name: nicd
          image: localhost/nicd:dev
          args:
            - --config=/etc/nicd/nicd.toml
            - --metrics-listen=$(HOST_IP):9465
          env:
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          ports:
            - {name: metrics, containerPort: 9465}
          securityContext:
            # Kubernetes gives added capabilities only to uid 0.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [NET_RAW, IPC_LOCK]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits:
              # Pools with small pages count against this. nicd refuses a flow that would not fit.
              memory: 1Gi
              # Without this the container gets no huge pages. Leave it out if the node has none.
              hugepages-2Mi: 512Mi
              # From an RDMA device plugin, which opens /dev/infiniband to the container.
              rdma/hca: 1
          # `stats` goes through the control thread, and fails if a poller is stuck.
          startupProbe:
            exec: {command: [nicctl, stats]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: {command: [nicctl, stats]}
            timeoutSeconds: 5
          readinessProbe:
            exec: {command: [nicctl, list-flows]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/nicd, readOnly: true}
            - {name: run, mountPath: /run/nicd}
            - {name: state, mountPath: /var/lib/nicd}
      volumes:
        - name: config
          configMap: {name: nicd}
        - name: run
          hostPath: {path: /run/nicd, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/nicd, type: DirectoryOrCreate}
