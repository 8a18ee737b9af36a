# docs/kubernetes.md walks through an installation.

image:
  # `make image` builds it.
  repository: fleetlane
  # The chart's appVersion, unless set.
  tag: ""
  pullSecrets: []

# access.yaml and, if you have them, inbox.yaml, channels.yaml, layers.yaml, pins.yaml and notifications.yaml, by file name.
# As in: --set-file 'config.access\.yaml=.fleetlane/access.yaml'
config: {}
# The files of the fleet directory, by file name.
records: {}
# A ConfigMap of your own with those files, instead. A ConfigMap holds at most 1 MiB.
recordsConfigMap: ""

# A repository to follow instead of `config` and `records`. Its `path` holds the YAML files and fleet/.
git:
  repository: ""
  ref: main
  path: .
  period: 30s
  # A Secret whose entries become git-sync's environment, such as GITSYNC_USERNAME and GITSYNC_PASSWORD.
  secret: ""
  # For a repository over SSH, a Secret with `ssh`, the private key, and `known_hosts`.
  sshSecret: ""
  image: registry.k8s.io/git-sync/git-sync:v4.4.0

# A ConfigMap whose `ca.crt` holds private authorities, which are trusted beside the public ones.
extraCaConfigMap: ""

# Without an issuer, the Secrets come from `fleetlane cert secrets`.
certManager:
  # An Issuer or ClusterIssuer that only this release can use: whoever gets a certificate from it is that service.
  issuerRef: {}
  trustDomain: fleetlane.internal

ledger:
  # A Secret with a postgres:// URL under each of inbox, router, approver, operator and lane.
  # Without one, each keeps a bbolt file on a volume, and has one replica.
  secret: ""

storage:
  size: 5Gi
  className: ""

keep:
  deliveries: 30d
  actions: 365d

# What applies to every service. The same names under `services.NAME` take precedence.
defaults:
  # More than one brings a disruption budget.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  # Such as OTEL_EXPORTER_OTLP_ENDPOINT.
  env: {}
  podLabels: {}
  podAnnotations: {}
  # These three are as in a pod, and can bring in a program such as a kubeconfig's exec plugin.
  initContainers: []
  volumes: []
  volumeMounts: []
  serviceAccountAnnotations: {}
  nodeSelector: {}
  tolerations: []
services: {}

operator:
  # The namespaces in which the operator can patch Deployments, StatefulSets, DaemonSets and CronJobs.
  namespaces: []
  # Lets it read logs, so that an action shows the last words of a container that crashed. Every viewer sees those.
  logs: true
  # The namespaces in which it can also upgrade Helm releases. There it can read and write every Secret.
  helmNamespaces: []
  # What Helm may create, change and delete there. Add what your charts have to `extraHelmResources`.
  helmResources:
    - {apiGroups: [""], resources: [secrets, configmaps, services, serviceaccounts, persistentvolumeclaims, pods]}
    - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets]}
    - {apiGroups: [batch], resources: [jobs, cronjobs]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies]}
    - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers]}
    - {apiGroups: [policy], resources: [poddisruptionbudgets]}
  extraHelmResources: []
  # A ConfigMap of packaged charts, which records name by their file names.
  chartsConfigMap: ""
  # How many runs of Helm or of a command it has at a time, if there are helmNamespaces. Each Helm takes about 60 MiB.
  helmProcesses: 6
  # Lets it create Jobs there too, which migrations and jobs need. A Job can read any Secret of its namespace.
  jobs: false
  # A Secret of type kubernetes.io/dockerconfigjson, for resolving tags.
  registrySecret: ""
  # A Secret with `config`, a kubeconfig for other clusters. It replaces the service account.
  kubeconfigSecret: ""
  # A Secret with app-id, private-key and perhaps api-url, for the github executor.
  githubSecret: ""
  # A Secret with config.yaml and the files that it names, for plain-HTTP registries and Prometheus.
  connectionsSecret: ""
  # For the git executor: the name that records give as `credentials`, and the Secret with those files.
  gitSecrets: {}
  # A ConfigMap of the public keys that records name under `verify`.
  verifyConfigMap: ""
  # A ConfigMap of executables, for the command executor. They must run in the image, which has no shell.
  commandsConfigMap: ""

router:
  # A Secret with the files that notifications.yaml names.
  notifySecret: ""

gateway:
  # Where people reach the console, for sign-in and for links in notifications.
  publicUrl: ""
  # A Secret with client-secret, if the OIDC client has one.
  signInSecret: ""
  # A TLS Secret that makes the gateway serve HTTPS itself.
  tlsSecret: ""
  serviceType: ClusterIP

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # Peers, as in a NetworkPolicy's `from`, that may call gRPC besides the services themselves.
  grpcFrom: []
  # Peers that may scrape metrics.
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
