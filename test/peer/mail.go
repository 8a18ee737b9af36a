package peer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// MailServer is Mailpit, which takes mail only over TLS and with a password.
type MailServer struct {
	*Process
	// Address takes mail, from [MailUser] with [MailPassword]. Authority is the file that its certificate verifies with.
	Address, Authority string
	t                  testing.TB
	api                string
}

// The one account of a [MailServer].
const (
	MailUser     = "fleetlane"
	MailPassword = "a-password-for-mail"
)

// StartMailServer runs one until the test ends. Its TLS is starttls or implicit.
func StartMailServer(t testing.TB, tls string) MailServer {
	Require(t, "mailpit")
	dir := t.TempDir()
	writeCertificate(t, dir)
	Check(t, os.WriteFile(filepath.Join(dir, "accounts"), []byte(MailUser+":"+MailPassword+"\n"), 0o600))
	api := Address()
	m := MailServer{
		Address:   Address(),
		Authority: filepath.Join(dir, "tls.crt"),
		t:         t,
		api:       "http://" + api + "/api/v1",
	}
	m.Process = Run(
		t,
		nil,
		"mailpit",
		"--listen",
		api,
		"--smtp",
		m.Address,
		"--database",
		filepath.Join(dir, "mail.db"),
		"--disable-version-check",
		"--smtp-disable-rdns",
		"--smtp-auth-file",
		filepath.Join(dir, "accounts"),
		map[string]string{"starttls": "--smtp-require-starttls", "implicit": "--smtp-require-tls"}[tls],
		"--smtp-tls-cert",
		m.Authority,
		"--smtp-tls-key",
		filepath.Join(dir, "tls.key"),
	)
	m.Await(t, func() bool { return Listens(api) && Listens(m.Address) })
	return m
}

// Mails returns the subject and the text of each mail to an address, the oldest first.
func (m MailServer) Mails(to string) (mails []string) {
	if !Listens(m.Address) {
		return nil
	}
	v := NewVisitor(m.t)
	for _, listed := range slices.Backward(gjson.Get(v.Get(m.api+"/messages?limit=500"), "messages").Array()) {
		if listed.Get("To.0.Address").Str == to {
			whole := gjson.Parse(v.Get(m.api + "/message/" + listed.Get("ID").Str))
			mails = append(mails, whole.Get("Subject").Str+"\n"+whole.Get("Text").Str)
		}
	}
	return mails
}

// AwaitMail returns the first mail to an address that has a text.
func (m MailServer) AwaitMail(to, text string) (mail string) {
	m.t.Helper()
	Eventually(m.t, to+" has a mail with "+text, func() bool {
		for _, mail = range m.Mails(to) {
			if strings.Contains(mail, text) {
				return true
			}
		}
		return false
	})
	return mail
}
