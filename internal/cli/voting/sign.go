package voting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Sign returns the signature on plans that have been shown, or nil if the user gave no key.
func (c Consent) Sign(ctx context.Context, id, digest string, plans ...vote.Plan) (signed *pb.SignedVote, err error) {
	if c.KeyFile == "" {
		return signed, nil
	}
	if life := time.Duration(c.validFor); life < time.Second || life > vote.MaxLife-time.Hour {
		return nil, shell.Usage("--valid-for must be between 1s and 30d")
	}
	root, _ := vote.Tree(plans)
	statement := vote.Statement{ID: id, Digest: digest, Plans: root, Expires: time.Now().Add(time.Duration(c.validFor))}
	content, err := text.ReadValue(c.KeyFile)
	if err != nil {
		return nil, err
	}
	if signer, err := ssh.ParsePrivateKey([]byte(content)); err == nil {
		return statement.Sign(signer)
	}
	// The key has a passphrase or is in hardware, or only its public half was named.
	content, err = text.ReadValue(strings.TrimSuffix(c.KeyFile, ".pub") + ".pub")
	key, parseErr := access.ParseSSHKey(content)
	if errors.Join(err, parseErr) != nil {
		return nil, shell.Usage(
			"--ssh-key needs a private key without a passphrase, or a .pub file whose key ssh-agent has",
		)
	}
	return signByAgent(ctx, statement, key)
}

func signByAgent(ctx context.Context, statement vote.Statement, key ssh.PublicKey) (*pb.SignedVote, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil, fmt.Errorf("this key needs ssh-agent, which does not answer at SSH_AUTH_SOCK: %w", err)
	}
	defer conn.Close()
	signers, err := agent.NewClient(conn).Signers()
	if err != nil {
		return nil, err
	}
	for _, signer := range signers {
		if vote.SameKey(signer.PublicKey(), key) {
			return statement.Sign(signer)
		}
	}
	return nil, fmt.Errorf("ssh-agent does not have the key %s; add it with ssh-add", ssh.FingerprintSHA256(key))
}

// ShowMemberPlans prints each plan that a signature on the release would cover, and fails unless it has the digest that the release names.
func ShowMemberPlans(ctx context.Context, a *shell.App, c client.Client, r *pb.Release) error {
	for _, member := range vote.PlansOf(r) {
		found := &pb.GetActionResponse{}
		if err := c.Get(ctx, client.Path("/v1/actions", member.Action), nil, found); err != nil {
			return err
		}
		p := found.Action.GetPlan()
		if plan.Digest(p) != member.Digest || p.GetDeployment() != member.Deployment {
			return status.Errorf(
				codes.FailedPrecondition,
				"the plan of %s is not the one that the release names; nothing was signed",
				member.Deployment,
			)
		}
		a.PrintPlan(p)
	}
	return nil
}
