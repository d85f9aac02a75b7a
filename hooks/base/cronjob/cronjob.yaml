# Written from the chart by "npm run generate".
apiVersion: batch/v1
kind: CronJob
metadata:
  name: chartsweep
  labels:
    app.kubernetes.io/name: chartsweep
spec:
  suspend: true
  schedule: 0 0 31 2 *
  jobTemplate:
    metadata:
      labels:
        app.kubernetes.io/name: chartsweep
    spec:
      activeDeadlineSeconds: 270
      backoffLimit: 0
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: 'True'
          - action: FailJob
            onExitCodes:
              containerName: chartsweep
              operator: In
              values:
                - 2
                - 3
      template:
        metadata:
          labels:
            app.kubernetes.io/name: chartsweep
            sidecar.istio.io/inject: 'false'
          annotations:
            linkerd.io/inject: disabled
            sidecar.istio.io/inject: 'false'
        spec:
          restartPolicy: Never
          serviceAccountName: chartsweep
          automountServiceAccountToken: true
          enableServiceLinks: false
          terminationGracePeriodSeconds: 25
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: chartsweep
              image: SET-YOUR-IMAGE
              imagePullPolicy: IfNotPresent
              args:
                - run
                - --timeout=4m
                - --output=text
                - --log-level=info
              env:
                - name: CHARTSWEEP_PLAN
                  valueFrom:
                    configMapKeyRef:
                      name: chartsweep
                      key: plan.yaml
              terminationMessagePolicy: FallbackToLogsOnError
              resources:
                limits:
                  cpu: '1'
                  memory: 256Mi
                requests:
                  cpu: 50m
                  memory: 64Mi
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                    - ALL
                readOnlyRootFilesystem: true
