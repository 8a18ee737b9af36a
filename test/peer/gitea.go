package peer

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

const giteaUser, giteaPassword = "tester", "a-Password-for-tests"

// Gitea is a real Git server and OpenID Connect provider. Its first user is tester@example.com.
type Gitea struct {
	URL, SSH string
	// KnownHosts is the line that SSH needs.
	KnownHosts string
	t          testing.TB
	// dir has its configuration.
	dir string
}

// StartGitea runs a server until the test ends. Its tokens last 25 seconds, and a refresh token works once.
func StartGitea(t testing.TB) Gitea {
	Require(t, "gitea", "git")
	dir := t.TempDir()
	address := Address()
	host, port, _ := strings.Cut(address, ":")
	sshAddress := Address()
	_, sshPort, _ := strings.Cut(sshAddress, ":")
	hostKey := filepath.Join(dir, "host-key")
	private, public := SSHKey(t)
	Check(t, os.WriteFile(hostKey, []byte(private), 0o600))
	path := filepath.Join(dir, "app.ini")
	Check(t, os.WriteFile(path, fmt.Appendf(nil, `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = %s
HTTP_PORT = %s
ROOT_URL = http://%[1]s:%[2]s/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = %[1]s
SSH_LISTEN_PORT = %[3]s
SSH_SERVER_HOST_KEYS = %[4]s
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[oauth2]
ACCESS_TOKEN_EXPIRATION_TIME = 25
INVALIDATE_REFRESH_TOKENS = true
[cron.update_checker]
ENABLED = false
`, host, port, sshPort, hostKey), 0o600))
	env := []string{"HOME=" + dir, "GITEA_WORK_DIR=" + dir}
	Succeed(t, env, "gitea", "--config", path, "migrate")
	Succeed(t, env, "gitea", "--config", path, "admin", "user", "create", "--must-change-password=false",
		"--username", giteaUser, "--password", giteaPassword, "--email", "tester@example.com")
	g := Gitea{
		URL:        "http://" + address,
		SSH:        "ssh://git@" + sshAddress,
		KnownHosts: "[" + host + "]:" + sshPort + " " + public,
		t:          t,
		dir:        dir,
	}
	server := Run(t, env, "gitea", "--config", path, "web")
	server.Await(t, func() bool { return Status(g.URL+"/api/healthz") == http.StatusOK })
	return g
}

// AddUser makes a further user, and returns their password.
func (g Gitea) AddUser(name, email string) (password string) {
	Succeed(
		g.t,
		[]string{"HOME=" + g.dir, "GITEA_WORK_DIR=" + g.dir},
		"gitea",
		"--config",
		filepath.Join(g.dir, "app.ini"),
		"admin",
		"user",
		"create",
		"--must-change-password=false",
		"--username",
		name,
		"--password",
		giteaPassword,
		"--email",
		email,
	)
	return giteaPassword
}

// Post calls the API as the user.
func (g Gitea) Post(path, body string) gjson.Result { return g.Call(http.MethodPost, path, body) }

// Call is like [Gitea.Post], with any method.
func (g Gitea) Call(method, path, body string) gjson.Result {
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.URL+"/api/v1"+path, strings.NewReader(body))
	Check(g.t, err)
	request.SetBasicAuth(giteaUser, giteaPassword)
	request.Header.Set("Content-Type", "application/json")
	return gjson.Parse(Visitor{http.DefaultClient, g.t}.do(request))
}

// SignIn returns a visitor who has signed in to Gitea.
func (g Gitea) SignIn() Visitor {
	v := NewVisitor(g.t)
	form := hiddenFields(v.Get(g.URL + "/user/login"))
	form.Set("user_name", giteaUser)
	form.Set("password", giteaPassword)
	v.Post(g.URL+"/user/login", form)
	return v
}

// Authorize follows a link that leads to Gitea's consent page, consents, and returns the page that it ends on.
func (g Gitea) Authorize(v Visitor, link string) string {
	form := hiddenFields(v.Get(link))
	form.Set("granted", "true")
	return v.Post(g.URL+"/login/oauth/grant", form)
}

func hiddenFields(page string) url.Values {
	form := url.Values{}
	for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(page, -1) {
		form.Set(field[1], field[2])
	}
	return form
}
