package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/trust"
)

const (
	chartFile = "chart.tgz"
	errorFile = "errors"
	// stopPatience is how long Helm gets to mark its revision as failed, once it is told to stop.
	stopPatience = 10 * time.Second
)

// asking bounds the Helm processes that only read, each of which takes tens of megabytes.
var asking = make(chan struct{}, 4)

// Helm gives only text. An outage is certain in some words, and likely in others, unless those come from the chart.
var (
	certainOutage = regexp.MustCompile(`(?i)cluster unreachable|connection (refused|reset)|no such host|i/o timeout|` +
		`too many requests|unable to handle the request|\b(429|50[0234]) [A-Z]`)
	likelyOutage = regexp.MustCompile(`(?i)\b(timeout|EOF)\b`)
	chartFault   = regexp.MustCompile(
		`\btemplate: |/templates/|parse error|execution error|is invalid|meet the specifications`,
	)
)

// mayPass reports whether trying again can mend what Helm said.
func mayPass(said string) bool {
	return said == "" || certainOutage.MatchString(said) ||
		likelyOutage.MatchString(said) && !chartFault.MatchString(said)
}

func findProgram() (string, error) {
	program, err := exec.LookPath("helm")
	if err != nil {
		return "", errors.New("the operator has no helm on its PATH; install Helm 3.13 or later")
	}
	return program, nil
}

// command prepares Helm to run in dir. Its input and errors are files, not pipes, so that a Helm
// that outlives the operator reads all its values, and does not die of writing a warning.
func (u *upgrader) command(dir string, input []byte, args ...string) (cmd *exec.Cmd, closeFiles func(), err error) {
	program, err := findProgram()
	if err != nil {
		return nil, nil, err
	}
	args = append(args, "--namespace="+u.settings.Namespace, "--kube-context="+u.settings.Context)
	if u.Clusters.Kubeconfig != "" {
		args = append(args, "--kubeconfig="+u.Clusters.Kubeconfig)
	}
	cmd = exec.Command(program, args...) //nolint:noctx // Who starts it decides when it is stopped.
	cmd.Env = environment(dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := namelessFile(dir, input)
	if err != nil {
		return nil, nil, err
	}
	stderr, err := os.Create(filepath.Join(dir, errorFile))
	if err != nil {
		return nil, nil, errors.Join(err, stdin.Close())
	}
	cmd.Stdin = stdin
	cmd.Stderr = stderr
	return cmd, func() { _, _ = stdin.Close(), stderr.Close() }, nil
}

// namelessFile keeps values, which may be secret, out of any directory.
func namelessFile(dir string, content []byte) (*os.File, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	err = os.Remove(file.Name())
	if err == nil {
		_, err = file.WriteAt(content, 0)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// environment is the operator's, which a kubeconfig's plugin may need. It lacks the
// operator's own secrets, and any setting that would send Helm elsewhere.
func environment(dir string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "FLEETLANE_") || strings.HasPrefix(entry, "HELM_")
	})
	if extra := os.Getenv(trust.Variable); extra != "" {
		env = append(env, "SSL_CERT_DIR=/etc/ssl/certs:"+filepath.Dir(extra))
	}
	return append(env, "HELM_CACHE_HOME="+dir, "HELM_NO_PLUGINS=1")
}

// ask runs a command of Helm's that changes nothing in the cluster, and returns its output.
func (u *upgrader) ask(ctx context.Context, dir string, input []byte, args ...string) ([]byte, error) {
	select {
	case asking <- struct{}{}:
		defer func() { <-asking }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	cmd, closeFiles, err := u.command(dir, input, args...)
	if err != nil {
		return nil, err
	}
	defer closeFiles()
	var output bytes.Buffer
	cmd.Stdout = &output
	if err := cmd.Start(); err != nil {
		return nil, retry.Transient(err)
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	if err := cmd.Wait(); err != nil {
		return nil, cmp.Or(context.Cause(ctx), u.complaint(dir, args[0], err))
	}
	return output.Bytes(), nil
}

// complaint returns what Helm said when it failed, without secrets.
func (u *upgrader) complaint(dir, verb string, exit error) error {
	said := lastWords(dir)
	err := fmt.Errorf("helm %s: %s", verb, u.tell(cmp.Or(said, exit.Error())))
	if mayPass(said) {
		return retry.Transient(err)
	}
	return err
}

// lastWords returns the error that the Helm of a directory printed, or "" if it left none.
func lastWords(dir string) string {
	output, _ := os.ReadFile(filepath.Join(dir, errorFile))
	_, said, _ := strings.Cut(string(output), "Error: ")
	return said
}

// tell makes a text of Helm's fit for a log.
func (u *upgrader) tell(said string) string {
	return text.Clip(text.Line(strings.TrimSpace(u.secrets.Hide(said))), 800)
}

// overwriting returns the flag that makes Helm 4 overwrite others' changes to the chart's fields,
// as Helm 3 does unasked. Helm 4 refuses it unless the given revision was applied on the server.
func (u *upgrader) overwriting(ctx context.Context, basis *history.Revision) ([]string, error) {
	if basis.ApplyMethod != history.ServerSide {
		return nil, nil
	}
	helm, err := u.version(ctx)
	if err != nil || helm.Major() == 3 {
		return nil, err
	}
	return []string{"--force-conflicts"}, nil
}

// version returns Helm's own, which is asked for once for each build of the program.
func (u *upgrader) version(ctx context.Context) (*semver.Version, error) {
	program, err := findProgram()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(program)
	if err != nil {
		return nil, err
	}
	build := fmt.Sprint(info.Size(), info.ModTime())
	return u.versions.of(program, build, func() (*semver.Version, error) { return u.askVersion(ctx) })
}

func (u *upgrader) askVersion(ctx context.Context) (*semver.Version, error) {
	dir, err := os.MkdirTemp("", "fleetlane-helm-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	said, err := u.ask(ctx, dir, nil, "version", "--template={{.Version}}")
	if err != nil {
		return nil, err
	}
	// Packagers add to the number in ways of their own.
	number, _, _ := strings.Cut(string(said), "+")
	helm, err := semver.NewVersion(number)
	if err != nil {
		return nil, fmt.Errorf("helm gives its version as %.100q: %w", said, err)
	}
	return helm, nil
}

// rollbackTakesOver reports whether a Helm can roll back to an object that exists outside the
// latest revision, as a kept one does. The others stop there, with the earlier objects changed.
func rollbackTakesOver(helm *semver.Version) bool {
	if helm.Major() == 3 {
		return helm.Minor() >= 22
	}
	return helm.Major() > 4 || helm.Minor() >= 2
}
