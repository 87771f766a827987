# The nightly run and an hourly clean-up, inside a cluster. docs/guides/fleet.md has the steps.
# Apply rbac.yaml first, and replace both `image` lines with your build of images/harness.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: harness-results # the reports, and the history that each night is compared with
  namespace: harness
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: harness-nightly
  namespace: harness
spec:
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 7200
  jobTemplate:
    spec:
      activeDeadlineSeconds: 72000 # over before the next night begins
      backoffLimit: 2 # a pod that was evicted resumes its night
      podFailurePolicy:
        rules:
          - action: FailJob # a verdict is final
            onExitCodes: {operator: In, values: [1, 2, 3]}
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: harness
          terminationGracePeriodSeconds: 90 # to remove its pods
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: harness
              image: registry.example.com/harness:latest
              command: [harness]
              args: [nightly, --plan, /plan/plan.yaml, --out, /results] # with --apply, it promotes and prewarms
              env:
                - {name: HOME, value: /tmp}
                - {name: DOCKER_CONFIG, value: /credentials}
                - {name: KUBECONFIG, value: /credentials/kubeconfig}
              resources:
                requests: {cpu: 500m, memory: 1Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: plan, mountPath: /plan, readOnly: true}
                - {name: credentials, mountPath: /credentials, readOnly: true}
                - {name: results, mountPath: /results}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: plan # plan.yaml and the scenarios that it names
              configMap: {name: harness-plan}
            - name: credentials # config.json for registries, and kubeconfig for other clusters
              secret: {secretName: harness-credentials, optional: true}
            - name: results
              persistentVolumeClaim: {claimName: harness-results}
            - name: tmp
              emptyDir: {}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: harness-clean
  namespace: harness
spec:
  schedule: "47 * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      activeDeadlineSeconds: 1800
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: harness
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: harness
              image: registry.example.com/harness:latest
              command: [harness]
              args: [clean, --context, in-cluster]
              resources:
                requests: {cpu: 50m, memory: 128Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
