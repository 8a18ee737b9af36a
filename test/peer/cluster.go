package peer

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Cluster is etcd, kube-apiserver and kube-controller-manager. Unless it is a [Node], the kubelet has a stand-in.
type Cluster struct {
	// Kubeconfig is an admin's.
	Kubeconfig string
	Client     dynamic.Interface

	dir, address string
	processes    []*Process
	stop         context.CancelFunc
	// held has the namespaces whose new pods are left pending.
	held sync.Map
}

// shared is the cluster that tests share, each in namespaces of its own.
var shared struct {
	sync.Mutex
	cluster  *Cluster
	postgres *Postgres
}

// SharedCluster returns a cluster that runs until [StopShared].
func SharedCluster(t testing.TB) *Cluster {
	Require(t, "etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
	shared.Lock()
	defer shared.Unlock()
	if shared.cluster == nil {
		shared.cluster = &Cluster{dir: Must(os.MkdirTemp("", "cluster"))(t), address: Address(), stop: func() {}}
		shared.cluster.start(t)
	}
	return shared.cluster
}

// StopShared stops the shared servers that tests have started.
func StopShared() {
	for dir := range programDirs.Range {
		_ = os.RemoveAll(dir.(string))
	}
	if shared.postgres != nil {
		shared.postgres.remove()
	}
	if c := shared.cluster; c != nil {
		c.stop()
		for _, p := range c.processes {
			p.Kill()
		}
		_ = os.RemoveAll(c.dir)
	}
}

func (c *Cluster) write(t testing.TB, name, content string) string {
	path := filepath.Join(c.dir, name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *Cluster) run(args ...string) *Process {
	p := &Process{Args: args, Env: []string{"GOGC=400"}} // Memory is cheaper here than CPU.
	p.Start()
	c.processes = append(c.processes, p)
	return p
}

func (c *Cluster) start(t testing.TB) {
	c.startAPIServer(t, "--endpoint-reconciler-type=none", "--audit-log-path="+filepath.Join(c.dir, "audit.log"),
		"--audit-policy-file="+c.write(t, "audit.yaml", auditPolicy))
	c.startControllers("--controllers=deployment,replicaset,statefulset,daemonset,job,serviceaccount," +
		"garbagecollector,namespace,pvc-protection")
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	go c.kubelet(ctx)
}

// startAPIServer starts it and its etcd, and waits until it is ready.
func (c *Cluster) startAPIServer(t testing.TB, flags ...string) {
	etcd := "http://" + Address()
	token := rand.Text()
	key := c.write(t, "accounts.key", string(pem.EncodeToMemory(&pem.Block{
		Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(Must(rsa.GenerateKey(rand.Reader, 2048))(t)),
	})))
	c.run("etcd", "--data-dir", filepath.Join(c.dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+Address())
	host, port, _ := net.SplitHostPort(c.address)
	server := c.run(append([]string{
		"kube-apiserver",
		"--etcd-servers=" + etcd,
		"--cert-dir=" + c.dir,
		"--secure-port=" + port,
		"--bind-address=" + host,
		"--advertise-address=" + host,
		"--service-cluster-ip-range=10.96.0.0/16",
		"--authorization-mode=RBAC",
		"--token-auth-file=" + c.write(t, "tokens.csv", token+",admin,1,system:masters\n"),
		"--service-account-issuer=https://cluster.test",
		"--service-account-key-file=" + key,
		"--service-account-signing-key-file=" + key,
	}, flags...)...)
	c.Kubeconfig = c.kubeconfig(t, "default", token)
	server.Await(t, func() bool {
		_, code := Exec(t, nil, "kubectl", "--kubeconfig", c.Kubeconfig, "get", "--raw", "/readyz")
		return code == 0
	})
	config := Must(clientcmd.BuildConfigFromFlags("", c.Kubeconfig))(t)
	config.QPS = -1
	c.Client = Must(dynamic.NewForConfig(config))(t)
}

func (c *Cluster) startControllers(flags ...string) {
	c.run(append([]string{
		"kube-controller-manager",
		"--kubeconfig=" + c.Kubeconfig,
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	}, flags...)...)
}

func (c *Cluster) kubeconfig(t testing.TB, namespace, token string) string {
	return c.write(t, rand.Text()+".kubeconfig", fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %s/apiserver.crt}}]
users: [{name: test, user: {token: %s}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: %s}}]`, c.address, c.dir, token, namespace))
}
