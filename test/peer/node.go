package peer

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"embed"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Addresses in a node's own network.
const (
	// NodeAddress is where pods reach the test's own process.
	NodeAddress = "10.244.0.1"
	podNetwork  = "10.244.0.0/24"
	// NodeRegistry is the host of a node's registry, for tests and pods alike.
	NodeRegistry = NodeAddress + ":5000"
	// ServiceAddress is free for a test's Service, and is in the node's certificate.
	ServiceAddress = "10.96.0.80"
)

// Node is a whole Kubernetes on one node, whose pods really run. It enforces no resource limit and no network policy.
type Node struct {
	*Cluster
	// Certificate and Key are files. The certificate is its own authority, and the test's process trusts it.
	Certificate, Key string
	// Image is the repository of the image that `make image` has built. Its tag is [ImageTag].
	Image string
}

// OnNode runs a test beside a node. For that, it starts the test again in a sandbox, so the test must do nothing else.
func OnNode(t *testing.T, test func(*Node)) {
	dir := os.Getenv(sandboxVariable)
	if dir == "" {
		Require(t, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet",
			"kubectl", "containerd", "runc", "coredns", "docker-registry", "helm", "busybox", "ip", "nft", "make",
			"unshare", "nsenter")
		if runtime.GOOS != "linux" || os.Getuid() != 0 {
			lacks(t, "a node needs Linux, and root")
		}
		dir = Must(os.MkdirTemp("", "node"))(t) // The test's own would make a socket's path too long.
		t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
		buildImage(t, filepath.Join(dir, "image.tar"))
		Succeed(t, nil, "go", "-C", root, "build", "-o", dir, "./cmd/fleetlane") // The sandbox has no modules.
		writeCertificate(t, dir)
		rerunInSandbox(t, dir, "SSL_CERT_FILE="+filepath.Join(dir, "tls.crt"), "HOME="+dir)
		return
	}
	fence(t, dir)
	n := &Node{
		Cluster:     &Cluster{dir: dir, address: NodeAddress + ":6443"},
		Certificate: filepath.Join(dir, "tls.crt"),
		Key:         filepath.Join(dir, "tls.key"),
		Image:       NodeRegistry + "/fleetlane",
	}
	t.Cleanup(func() { n.explain(t) })
	n.start(t)
	test(n)
}

func writeCertificate(t testing.TB, dir string) {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "node"},
		NotAfter:              time.Now().Add(24 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
		IPAddresses:           []net.IP{net.ParseIP(NodeAddress), net.ParseIP(ServiceAddress), net.IPv4(127, 0, 0, 1)},
	}
	for name, block := range map[string]*pem.Block{
		"tls.crt": {Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)},
		"tls.key": {Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(key))(t)},
	} {
		Check(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
}

func (n *Node) start(t testing.TB) {
	n.makeNetwork(t)
	n.run("containerd", "--config", n.config(t, "containerd.toml"))
	registry := n.run("docker-registry", "serve", n.config(t, "registry.yaml"))
	n.startAPIServer(t, "--kubelet-preferred-address-types=InternalIP")
	registry.Await(t, func() bool { return Listens(NodeRegistry) })
	n.Push(t, "pause:1", "exec sleep 1000000")
	n.pushImage(t)

	kubeconfig := "--kubeconfig=" + n.Kubeconfig
	n.startControllers("--root-ca-file="+filepath.Join(n.dir, "apiserver.crt"),
		"--service-account-private-key-file="+filepath.Join(n.dir, "accounts.key"), "--pvclaimbinder-sync-period=1s")
	n.run("kube-scheduler", kubeconfig, "--secure-port=0", "--leader-elect=false")
	n.run("kube-proxy", "--config="+n.config(t, "proxy.yaml"))
	n.run("coredns", "-conf", n.config(t, "Corefile"))
	kubelet := n.run("kubelet", kubeconfig, "--config="+n.config(t, "kubelet.yaml"), "--node-ip="+NodeAddress)
	kubelet.Await(t, func() bool {
		_, code := Exec(t, nil, "kubectl", kubeconfig, "wait", "node/node", "--for=condition=Ready", "--timeout=5s")
		return code == 0
	})
	n.makeVolumes(t)
}

func (n *Node) makeNetwork(t testing.TB) {
	Check(t, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600))
	Succeed(t, nil, "busybox", "hostname", "node")
	Succeed(t, nil, "ip", "-batch", n.config(t, "network"))
	n.config(t, "pods.conflist")
}

//go:embed node
var nodeFiles embed.FS

// config fills in one of the files in node/, and returns the path of the result.
func (n *Node) config(t testing.TB, name string) string {
	values := map[string]string{"DIR": n.dir, "ADDRESS": NodeAddress, "PODS": podNetwork, "KUBECONFIG": n.Kubeconfig}
	template := Must(nodeFiles.ReadFile("node/" + name))(t)
	return n.write(t, name, os.Expand(string(template), func(name string) string { return values[name] }))
}

// makeVolumes gives claims something to bind to, since there is no provisioner.
func (n *Node) makeVolumes(t testing.TB) {
	manifests := `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: kubernetes.io/no-provisioner,
  metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`
	for i := range 10 {
		name := fmt.Sprint("volume-", i)
		Check(t, os.MkdirAll(n.VolumePath(name), 0o750))
		manifests += fmt.Sprintf(`
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
  storageClassName: local, capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], local: {path: %q},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}}}`,
			name, n.VolumePath(name))
	}
	Succeed(
		t,
		nil,
		"kubectl",
		"--kubeconfig",
		n.Kubeconfig,
		"create",
		"-f",
		n.write(t, "volumes.yaml", "---\n"+manifests),
	)
}

// Program returns the path of the fleetlane program, for running beside the node.
func (n *Node) Program() string { return filepath.Join(n.dir, "fleetlane") }

// VolumePath returns the directory of a persistent volume.
func (n *Node) VolumePath(name string) string { return filepath.Join(n.dir, "volumes", name) }

// explain shows how the node stands if the test has failed.
func (n *Node) explain(t testing.TB) {
	if !t.Failed() {
		return
	}
	for _, p := range n.processes {
		if output := p.Output(); p.Exited() {
			t.Logf("%s has exited:\n%s", p.Args[0], output[max(0, len(output)-2000):])
		}
	}
	for _, question := range []string{"get pods -A", "get events -A --field-selector=type=Warning"} {
		args := append([]string{"--kubeconfig", n.Kubeconfig}, strings.Fields(question)...)
		answer, _ := exec.CommandContext(context.Background(), "kubectl", args...).CombinedOutput()
		t.Logf("%s", answer)
	}
}
