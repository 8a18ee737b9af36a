package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// gitDesk is a control plane whose one install, shop, is in a repository that a test chooses.
type gitDesk struct {
	*plane
	t *testing.T
}

func startGitDesk(t *testing.T, env ...string) gitDesk {
	once(t)
	t.Parallel()
	prepared := Prepare(t, "")
	prepared.Write("fleet/defaults.yaml", `{image: r.test/web, pinDigest: false}`)
	Check(t, os.MkdirAll(prepared.Dir.Path("git", "fleet"), 0o700))
	prepared.Write("git/fleet/token", "any")
	return gitDesk{startPlane(t, prepared, env...), t}
}

func gitRecord(id string, server peer.GitServer, branch string) string {
	return fmt.Sprintf(`- {id: %s, executor: {git: {repository: %q, branch: %s, file: values.yaml, credentials: fleet,
    set: {image.tag: "{tag}"}}}}`+"\n", id, server.URL, branch)
}

func (d gitDesk) use(server peer.GitServer) {
	server.Commit("values.yaml", valuesFile("1.0.0"))
	d.SetRecords(gitRecord("shop", server, "main"))
}

func (d gitDesk) ask(id, tag string, state pb.ActionState) *pb.Action {
	return d.Ask(
		d.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: id, Kind: "Roll", ImageTag: tag},
		state,
	)
}

func (d gitDesk) roll(tag string, state pb.ActionState) *pb.Action {
	return d.Approve(d.ask("shop", tag, action.Awaiting), state)
}

func TestGitServersDiffer(t *testing.T) {
	d := startGitDesk(t)

	// This one insists on multi_ack.
	d.use(peer.StartGitServer(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body := Must(io.ReadAll(r.Body))(t)
			if strings.HasSuffix(r.URL.Path, "git-upload-pack") && !bytes.Contains(body, []byte("multi_ack")) {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		})
	}))
	d.roll("1.1.0", action.Done)

	d.use(peer.StartGitServer(t, nil, "--object-format", "sha256"))
	Contains(t, d.ask("shop", "1.1.0", action.Refused).Message, "SHA-256")

	picky := peer.StartGitServer(t, nil)
	picky.Hook("pre-receive", `read old new ref
[ "$(git log -1 --format=%ce "$new")" = bot@example.com ] || { echo "the committer must be bot@example.com"; exit 1; }`)
	d.use(picky)
	Contains(t, d.roll("1.1.0", action.Refused).Message, "the committer must be bot@example.com", "`committer`")
	d.Write("git/fleet/committer", "\ufeffRelease Bot <bot@example.com>\r\n")
	private, public := peer.SSHKey(t)
	d.Write("git/fleet/signing-key", private)
	d.roll("1.1.0", action.Done)
	d.Write("signers", "bot@example.com "+public)
	Contains(
		t,
		picky.Git("-c", "gpg.ssh.allowedSignersFile="+d.Dir.Path("signers"), "log", "-1", "--format=%G? %cn"),
		"G Release Bot",
	)

	key := Must(
		openpgp.NewEntity("Release Bot", "", "bot@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}),
	)(
		t,
	)
	var armored bytes.Buffer
	block := Must(armor.Encode(&armored, openpgp.PrivateKeyType, nil))(t)
	Check(t, errors.Join(key.SerializePrivate(block, nil), block.Close()))
	d.Write("git/fleet/signing-key", armored.String())
	d.roll("1.2.0", action.Done)
	header := regexp.MustCompile(`(?s)gpgsig (.*-----END PGP SIGNATURE-----\n)`)
	commit := picky.Git("cat-file", "commit", "main")
	signature := strings.ReplaceAll(header.FindStringSubmatch(commit)[1], "\n ", "\n")
	signed := header.ReplaceAllString(commit, "")
	Must(
		openpgp.CheckArmoredDetachedSignature(
			openpgp.EntityList{key},
			strings.NewReader(signed),
			strings.NewReader(signature),
			nil,
		),
	)(
		t,
	)
	picky.Git("fsck", "--strict")

	d.Remove("git/fleet/signing-key")
	Contains(t, notes(d.ask("shop", "1.3.0", action.Awaiting)), "last commit is signed, and this one would not be")

	d.SetRecords(gitRecord("canary", picky, "main") + gitRecord("production", picky, "main"))
	Contains(t, d.ask("canary", "1.3.0", action.Refused).Message, "canary and production")
	if said, code := d.command("validate"); code == 0 || !strings.Contains(said, "canary and production") {
		t.Errorf("validate exits with %d: %s", code, said)
	}
}

func TestTwelveLargeBranchesAreNotKeptInMemory(t *testing.T) {
	d := startGitDesk(t, "GOGC=100")
	server := peer.StartGitServer(t, nil)
	server.Git("config", "core.compression", "0")
	noise := make([]byte, 1<<20)
	for i := range 40 {
		_, _ = rand.Read(noise)
		Check(t, os.WriteFile(filepath.Join(server.Dir, fmt.Sprint(i)), noise, 0o600))
	}
	server.Commit("values.yaml", valuesFile("1.0.0"))
	server.Git("repack", "-adq", "--window", "0")
	var records string
	for i := range 12 {
		branch := fmt.Sprint("b", i)
		server.Git("branch", branch)
		records += gitRecord(branch, server, branch)
	}
	d.SetRecords(records)
	d.Release("r.test/web:1.1.0", "*")
	resident := d.services[service.Operator].Resident(t) >> 20
	t.Logf("%d MiB", resident)
	if resident > 300 {
		t.Errorf("the operator has %d MiB", resident)
	}
}
