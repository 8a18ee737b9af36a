apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "${KUBECONFIG}"}
mode: nftables
clusterCIDR: "${PODS}"
# It must leave the kernel's settings as they are.
featureGates: {KubeletInUserNamespace: true}
oomScoreAdj: 0
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
