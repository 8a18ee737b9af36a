# docs/remote.md walks through an installation.

# The control plane's gateway.
url: ""
# What `fleetlane operator invite` printed. It works once.
invitation: ""

image:
  repository: fleetlane
  # The chart's appVersion, unless set.
  tag: ""
  pullSecrets: []

# The namespaces in which it can patch workloads, and those in which it can also upgrade Helm releases.
# There it can read and write every Secret. With neither, it has the second for its own namespace.
namespaces: []
helmNamespaces: []
# Gives it those rights for Helm in every namespace, and lets an Install create one. It can then read every Secret.
wholeCluster: false
# Lets it create Jobs in `namespaces` too, which migrations need.
jobs: false
# What Helm may create, change and delete. Add what your charts have to `extraHelmResources`.
helmResources:
  - {apiGroups: [""], resources: [secrets, configmaps, services, serviceaccounts, persistentvolumeclaims, pods]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets]}
  - {apiGroups: [batch], resources: [jobs, cronjobs]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets]}
extraHelmResources: []

# The content of limits.yaml, which holds whatever the control plane says.
limits: {}
# Set this to lift the limits of an operator that has had some.
noLimits: false
# Files beside it, such as allowed_signers, by name.
files: {}

# A Secret of type kubernetes.io/dockerconfigjson, for resolving tags.
registrySecret: ""
# ConfigMaps of packaged charts, of executables and of cosign keys, and one whose `ca.crt` holds private authorities.
chartsConfigMap: ""
commandsConfigMap: ""
verifyConfigMap: ""
extraCaConfigMap: ""
# A Secret with app-id and private-key, for the github executor.
githubSecret: ""
# A Secret with config.yaml and the files that it names, for plain-HTTP registries and Prometheus.
connectionsSecret: ""
# For the git executor: the name that records give as `credentials`, and the Secret with those files.
gitSecrets: {}

# Such as HTTPS_PROXY, with the API server in NO_PROXY.
env: {}
# It holds the operator's key and its ledger.
storage: {size: 1Gi, className: ""}
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
serviceAccountAnnotations: {}
