package notify

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"net/mail"
	"strconv"
	"strings"

	gomail "github.com/wneessen/go-mail"
	"google.golang.org/protobuf/proto"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
)

// The events of mails to customers, beside [Done] and [Failed].
const (
	Asked     = "asked"
	Reminded  = "reminded"
	Scheduled = "scheduled"
)

// customerQueue begins the name of a customer's queue, as no target's can.
const customerQueue = "@"

// smtp is the server that takes all mail. It must speak TLS.
type smtp struct {
	// Server is HOST:PORT.
	Server string `yaml:"server"`
	From   string `yaml:"from"`
	// TLS is starttls or implicit, which is the default only on port 465.
	TLS      string `yaml:"tls"`
	Username string `yaml:"username"`
	// Password names a file in the secret directory.
	Password string `yaml:"password"`

	host string
	port int
}

func (s *smtp) check() error {
	host, port, _ := net.SplitHostPort(s.Server)
	s.host = host
	s.port, _ = strconv.Atoi(port)
	s.TLS = strings.ToLower(s.TLS)
	if s.TLS == "" && s.port == 465 {
		s.TLS = "implicit"
	}
	switch {
	case s.host == "" || s.port < 1 || s.port > math.MaxUint16:
		return errors.New("server must be HOST:PORT, as in mail.example.com:587")
	case !isAddress(s.From):
		return errors.New("from must be an address, as in Acme <updates@example.com>")
	case s.TLS != "" && s.TLS != "starttls" && s.TLS != "implicit":
		return errors.New("tls must be starttls or implicit; mail is never sent in the clear")
	case (s.Username == "") != (s.Password == "") || s.Password != "" && keyring.CheckName(s.Password) != nil:
		return errors.New("username goes with password, which names a file in notify/; the value does not belong here")
	}
	return nil
}

func isAddress(written string) bool {
	_, err := mail.ParseAddress(written)
	return err == nil
}

// Mails reports whether there is a server for mail.
func (o *Outbox) Mails() bool { return o.config.Current().smtp != nil }

// Mail stores a notice for each of its customer's addresses, if there is a server. No target gets it.
func (o *Outbox) Mail(tx *ledger.Tx, n *stored.Notice, addresses []string) {
	if !o.Mails() {
		return
	}
	for _, address := range addresses {
		own := proto.CloneOf(n)
		own.Address = address
		o.put(tx, others, customerQueue+n.Customer, own)
	}
}

// mailText has people's words only as plain text.
func mailText(n *stored.Notice, link string) string {
	parts := []string{n.Message}
	if n.Reason != "" {
		parts = append(parts, "Reason: "+n.Reason)
	}
	parts = append(parts, link)
	if n.Notes != "" {
		parts = append(parts, n.Notes)
	}
	return strings.Join(parts, "\n\n") + "\n"
}

// sendMail fails for good only if the server refuses this very recipient or message.
func (o *Outbox) sendMail(ctx context.Context, to string, n *stored.Notice) error {
	server := o.config.Get().smtp
	if server == nil {
		return retry.Transient(errors.New("notifications.yaml has no smtp"))
	}
	message := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	if err := cmp.Or(message.From(server.From), message.To(to)); err != nil {
		return err
	}
	message.Subject(text.Line(n.Title))
	message.SetMessageIDWithValue(cmp.Or(n.Id, rand.Text()) + "@" + server.host)
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(gomail.TypeTextPlain, mailText(n, o.baseURL+n.Path))

	options := []gomail.Option{
		gomail.WithTLSPolicy(gomail.TLSMandatory),
		gomail.WithPort(server.port),
		gomail.WithTimeout(postTimeout),
	}
	if server.TLS == "implicit" {
		options = append(options, gomail.WithSSL())
	}
	if server.Username != "" {
		password, err := o.secrets.Get(server.Password)
		if err != nil || password == "" {
			return retry.Transient(cmp.Or(err, fmt.Errorf("notify/%s has no value", server.Password)))
		}
		options = append(options, gomail.WithSMTPAuth(gomail.SMTPAuthAutoDiscover),
			gomail.WithUsername(server.Username), gomail.WithPassword(string(password)))
	}
	client, err := gomail.NewClient(server.host, options...)
	if err == nil {
		err = client.DialAndSendWithContext(ctx, message)
	}
	if message.IsDelivered() {
		return nil
	}
	refusal, refused := errors.AsType[*gomail.SendError](err)
	aboutIt := refused && (refusal.Reason == gomail.ErrSMTPRcptTo || refusal.Reason == gomail.ErrSMTPDataClose)
	if aboutIt && refusal.ErrorCode() >= 500 {
		return err
	}
	return retry.Transient(err)
}
