# A reader with no capability and no device. It keeps the flow's latest packets in /captures.
apiVersion: v1
kind: Pod
metadata:
  name: reader
  namespace: nicd
spec:
  nodeSelector:
    nicd/enabled: "true"
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 4001
    runAsGroup: 4000  # The flow's allow_group.
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: reader
      image: localhost/nicd:dev
      command: [nicctl, capture, feed, --write, /captures/feed.pcap, --rotate-size, 64M, --keep, "4"]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      resources:
        requests: {cpu: 500m, memory: 128Mi}
        limits: {memory: 512Mi}
      volumeMounts:
        # The directory, since the socket is a new one after each restart of the daemon.
        - {name: run, mountPath: /run/nicd, readOnly: true}
        - {name: captures, mountPath: /captures}
  volumes:
    - name: run
      hostPath: {path: /run/nicd, type: Directory}
    - name: captures
      emptyDir: {sizeLimit: 512Mi}
