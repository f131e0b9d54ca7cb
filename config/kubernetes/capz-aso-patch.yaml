# armtap beside CAPZ and Azure Service Operator.
# Since v1.12 CAPZ writes to AKS through the operator, so set the image and patch both:
#
#   for name in capz-controller-manager azureserviceoperator-controller-manager; do
#     kubectl -n capz-system patch deployment "$name" --patch-file capz-aso-patch.yaml
#   done
spec:
  template:
    metadata:
      annotations:
        # Or an AKS cluster with an HTTP proxy injects its own variables. Give that proxy to
        # armtap instead, as ARMTAP_UPSTREAM_PROXY.
        kubernetes.azure.com/no-http-proxy-vars: "true"
    spec:
      # A native sidecar (Kubernetes 1.29): it is up before the client, and outlives it.
      initContainers:
        - name: armtap
          image: registry.example.com/armtap:0.1.0
          restartPolicy: Always
          args: ["serve"]
          env:
            - { name: ARMTAP_DATA_DIR, value: /data/armtap }
            - { name: ARMTAP_CA_BUNDLE, value: /proxy-ca/ca-bundle.pem }
            - { name: ARMTAP_LOG_FORMAT, value: json }
            - { name: ARMTAP_API_LISTEN, value: "0.0.0.0:8481" }
            - name: ARMTAP_API_ALLOW_HOST
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            # A token that Prometheus knows too; see alerts.yaml. Without it, armtap makes one.
            - name: ARMTAP_API_TOKEN
              valueFrom: { secretKeyRef: { name: armtap-token, key: token, optional: true } }
          ports:
            - { name: armtap-api, containerPort: 8481 }
          startupProbe:
            httpGet: { path: /healthz, port: 8481 }
            periodSeconds: 1
            failureThreshold: 120
          resources:
            requests: { cpu: 10m, memory: 128Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: armtap-data, mountPath: /data }
            - { name: armtap-ca, mountPath: /proxy-ca }
      containers:
        - name: manager
          env:
            - { name: HTTPS_PROXY, value: "http://127.0.0.1:8480" }
            # The Kubernetes API is reached by its address, which `.svc` does not match.
            - name: NO_PROXY
              value: "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local,localhost,127.0.0.1,169.254.169.254"
            - { name: SSL_CERT_DIR, value: "/etc/ssl/certs:/proxy-ca" }
          volumeMounts:
            # Only the public bundle. The CA's key stays in armtap-data.
            - { name: armtap-ca, mountPath: /proxy-ca, readOnly: true }
      volumes:
        - { name: armtap-data, emptyDir: { sizeLimit: 3Gi } }
        - { name: armtap-ca, emptyDir: {} }
