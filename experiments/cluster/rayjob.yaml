# One sweep on a KubeRay cluster that grows from no worker, and is removed at the end:
#   kubectl apply -f rayjob.yaml
# It needs KubeRay 1.6 or later, and two things of yours:
#   - The image `lpmsim`, from this Dockerfile in a clone:
#       FROM python:3.14
#       COPY . /src
#       RUN pip install /src "ray[default]==2.61.*"
#   - The volume claim `lpmsim-data`, which holds study.toml and its plug-ins, and gets the rows.
# If the head is lost, the job starts again and the sweep resumes.
#
# Not tried on Kubernetes. Its entry point was tried with `ray job submit`, and its growth on Ray's local autoscaler.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: lpmsim
spec:
  entrypoint: lpmsim sweep /data/study.toml --out /data/runs/study --ray auto
  shutdownAfterJobFinishes: true
  backoffLimit: 2
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 30
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head is for the driver alone
      template:
        spec:
          containers:
            - name: head
              image: lpmsim
              env:
                - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
                - { name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9" }
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { cpu: "4", memory: 8Gi }
              volumeMounts:
                - { name: data, mountPath: /data }
                - { name: home, mountPath: /root/ray_bootstrap_config.yaml, subPath: ray_bootstrap_config.yaml }
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: lpmsim-data }
            - name: home
              configMap: { name: lpmsim-home }
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 20
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: lpmsim
                resources:
                  requests: { cpu: "8", memory: 16Gi }
                  limits: { cpu: "8", memory: 16Gi }
---
# A head whose home has this file does not ask the cloud metadata addresses where it is.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lpmsim-home
data:
  ray_bootstrap_config.yaml: "{}"
