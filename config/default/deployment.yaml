# Every replica serves the webhook, and the one that holds the Lease plans.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: capi-pacer-manager
  namespace: capi-pacer-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: capi-pacer
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: capi-pacer
    spec:
      serviceAccountName: capi-pacer-manager
      containers:
        - name: manager
          image: ${CAPI_PACER_IMAGE:=localhost/capi-pacer}:v0.2.0
          args:
            - manager
            - --leader-elect=true
            - --diagnostics-address=${CAPI_DIAGNOSTICS_ADDRESS:=:8443}
            - --insecure-diagnostics=${CAPI_INSECURE_DIAGNOSTICS:=false}
            - --max-rebuilds=${CAPI_PACER_MAX_REBUILDS:=0}
            - --prometheus-url=${CAPI_PACER_PROMETHEUS_URL:=none}
            - --prometheus-ca-file=${CAPI_PACER_PROMETHEUS_CA_FILE:=none}
            - --prometheus-token-file=${CAPI_PACER_PROMETHEUS_TOKEN_FILE:=none}
          env:
            # With a heap for each thread, what one frees is of no use to the other.
            - name: MALLOC_ARENA_MAX
              value: "1"
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: webhook-server
              containerPort: 9443
            - name: healthz
              containerPort: 9440
            - name: metrics
              containerPort: 8443
          readinessProbe:
            httpGet:
              path: /readyz
              port: healthz
            periodSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: healthz
            timeoutSeconds: 5
          lifecycle:
            # Keep answering until the Service has stopped sending calls here.
            preStop:
              sleep:
                seconds: 5
          # No limit: memory grows with the site, and a manager that is killed for it holds every rollout.
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: cert
              mountPath: /tmp/k8s-webhook-server/serving-certs
              readOnly: true
            - name: prometheus
              mountPath: /etc/prometheus
              readOnly: true
      volumes:
        - name: cert
          secret:
            secretName: capi-pacer-webhook-cert
        - name: prometheus
          secret:
            secretName: capi-pacer-prometheus
            optional: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 20
      # Placement is only ever a preference, so that one node can run both replicas and the surge of an update.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: capi-pacer
      # A cluster that manages itself must be able to run us while it has no worker to spare.
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          effect: NoSchedule
        - key: node-role.kubernetes.io/master
          effect: NoSchedule
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: capi-pacer-manager
  namespace: capi-pacer-system
spec:
  # Not minAvailable, which would block every drain if the Deployment were scaled to one.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: capi-pacer
