# One search on a Ray cluster that KubeRay (1.6 or later) makes for it and then deletes.
# docs/cluster.md says how to make the image, the ConfigMap and the Secret. Replace each CHANGE_ME, then:
#
#     kubectl apply -f cluster/kubernetes/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: compalign
spec:
  entrypoint: compalign-search run /space/space.yaml --address auto --out s3://CHANGE_ME/compalign/first
  shutdownAfterJobFinishes: true
  # If the search fails or the head is evicted, one new cluster resumes the study.
  backoffLimit: 1
  # The cost cap: after 12 hours the cluster is deleted, whether or not the search has ended, and no new one follows.
  # KubeRay starts this clock again for the cluster that resumes a failure, so the two can last a day in all.
  activeDeadlineSeconds: 43200
  rayClusterSpec:
    rayVersion: "2.61.0"
    # Without a token, any pod that reaches the head could run code with this job's credentials.
    authOptions: {mode: token}

    headGroupSpec:
      # The driver lives here with the embedding matrices, and no trial does. Keep it off spot nodes.
      rayStartParams: {num-cpus: "0", num-gpus: "0", dashboard-host: 0.0.0.0, disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: &account default
          containers:
            - name: head
              image: &image CHANGE_ME
              # Leave the Secret out if the service account has a role that reaches the bucket.
              envFrom: &credentials
                - secretRef: {name: compalign-s3, optional: true}
              resources:
                requests: &head {cpu: "2", memory: 16Gi}
                limits: *head
              volumeMounts:
                - {name: space, mountPath: /space, readOnly: true}
                - &shared-memory-mount {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: space
              configMap: {name: compalign-space}
            # Ray's object store lives here, and takes 30% of a pod's memory.
            - &shared-memory
              name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 8Gi}

    # The search starts when all these pods are ready. A group that you do not want can be deleted.
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: *account
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  requests: &gpu-worker {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: *gpu-worker
                volumeMounts: [*shared-memory-mount]
            volumes: [*shared-memory]

      - groupName: cpu
        replicas: 1
        rayStartParams: {num-gpus: "0"}
        template:
          spec:
            serviceAccountName: *account
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  requests: &cpu-worker {cpu: "4", memory: 16Gi}
                  limits: *cpu-worker
                volumeMounts: [*shared-memory-mount]
            volumes: [*shared-memory]
