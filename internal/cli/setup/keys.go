package setup

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
)

// keyCommands share where the keys are.
type keyCommands struct {
	*shell.App
	secret string
}

// Key returns the command `fleetlane key`.
func Key(a *shell.App) *cobra.Command {
	k := &keyCommands{App: a}
	cmd := shell.Parent(
		"key",
		"Manage the keys of installs, and the grant key",
		k.generate(),
		k.list(),
		k.rotate(),
		k.revoke(),
		grantKey(a),
	)
	cmd.PersistentFlags().StringVar(&k.secret, "secret", "",
		"keep keys in this Kubernetes Secret, as [NAMESPACE/]NAME, and not in DIR/keys")
	return cmd
}

func (k *keyCommands) store() (keyring.Store, error) {
	if k.secret == "" {
		return k.Home().Keys(), nil
	}
	return shell.SecretStore(k.secret)
}

func (k *keyCommands) edit(ctx context.Context, change func(keyring.Keys) error) error {
	store, err := k.store()
	if err != nil {
		return err
	}
	return shell.NeedsInit(store.Edit(ctx, change))
}

// minting returns a command that gives the named key a new value.
func (k *keyCommands) minting(use, short string, mint func(keyring.Keys, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1)}
	instance := cmd.Flags().String("instance-secret", "", "also give the value to an agent, in this Kubernetes Secret")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var agent keyring.Store
		if *instance != "" { // It is tried first, so that a wrong name costs no key.
			var err error
			if agent, err = readableStore(cmd.Context(), *instance); err != nil {
				return err
			}
		}
		var value keyring.Secret
		err := k.edit(cmd.Context(), func(keys keyring.Keys) error {
			err := mint(keys, args[0])
			value = keys[args[0]]
			return err
		})
		if err != nil {
			return err
		}
		err = k.Show(&pb.GenerateKeyResponse{Key: &pb.Key{Name: args[0], Fingerprint: value.Fingerprint()}}, func() {
			k.Say("The key %s has the fingerprint %s. Its value is in %s.", args[0], value,
				cmp.Or(k.secret, string(k.Home().Keys())))
		})
		if err != nil || agent == nil {
			return err
		}
		if err := giveToAgent(cmd.Context(), agent, args[0], value); err != nil {
			return fmt.Errorf("the key has its new value, but %s does not: %w; copy the value there", *instance, err)
		}
		return nil
	}
	return cmd
}

func readableStore(ctx context.Context, name string) (keyring.Store, error) {
	store, err := shell.SecretStore(name)
	if err != nil {
		return nil, err
	}
	_, err = store.All(ctx)
	return store, err
}

func giveToAgent(ctx context.Context, agent keyring.Store, name string, value keyring.Secret) error {
	return agent.Edit(ctx, func(settings keyring.Keys) error {
		settings["Hosting__ControlInbox__Secret"] = value
		settings["Hosting__ModuleReportSecret"] = value
		if name != keyring.Fleet {
			settings["ControlLane__Key"] = value
		}
		return nil
	})
}

func (k *keyCommands) generate() *cobra.Command {
	return k.minting("generate NAME", "Mint a key, without showing its value", keyring.Keys.Generate)
}

func (k *keyCommands) rotate() *cobra.Command {
	var force bool
	cmd := k.minting(
		"rotate NAME",
		"Give a key a new value; the old one holds until the install uses the new",
		func(keys keyring.Keys, name string) error {
			if keys.Previous(name) != "" && !force {
				return status.Errorf(
					codes.FailedPrecondition,
					"%s has a previous value, which this would end; "+
						"once `fleetlane key list --live` no longer shows that, rotate with --force",
					name,
				)
			}
			return keys.Rotate(name)
		},
	)
	cmd.Flags().BoolVar(&force, "force", false, "drop the value from before the last rotation")
	return cmd
}

func (k *keyCommands) list() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show fingerprints, and which record claims each key", Args: cobra.NoArgs}
	live := cmd.Flags().Bool("live", false, "ask the control plane, which also knows when each was used")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		all := &pb.ListKeysResponse{}
		read := k.readStored
		if *live {
			read = k.readLive
		}
		if err := read(cmd.Context(), all); err != nil {
			return err
		}
		return k.Show(all, func() {
			shell.Table(k.App, "NAME,FINGERPRINT,PREVIOUS,CLAIMED BY,LAST USED", all.Keys, func(key *pb.Key) []string {
				if key.Revoked {
					key.Fingerprint += " (revoked)"
				}
				return []string{
					key.Name,
					cmp.Or(key.Fingerprint, "missing"),
					key.PreviousFingerprint,
					strings.Join(key.ClaimedBy, ","),
					shell.When(key.LastUseTime),
				}
			})
		})
	}
	return cmd
}

func (k *keyCommands) readLive(ctx context.Context, all *pb.ListKeysResponse) error {
	c, err := k.Client(ctx)
	if err != nil {
		return err
	}
	return shell.Fetch(ctx, c, "/v1/keys", url.Values{}, 0, all, func() int { return len(all.Keys) })
}

func (k *keyCommands) readStored(ctx context.Context, all *pb.ListKeysResponse) error {
	store, err := k.store()
	if err != nil {
		return err
	}
	records, err := fleet.Load(k.Home().Fleet())
	if err != nil {
		return shell.NeedsInit(err)
	}
	values, err := store.All(ctx)
	all.Keys = records.DescribeKeys(values)
	return err
}

func (k *keyCommands) revoke() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke [NAME]",
		Short: "End a key at once, cancel what it announced, and list what it signed",
		Args:  cobra.MaximumNArgs(1),
	}
	previous := cmd.Flags().Bool("previous", false, "only the value that it is rotating away from")
	fingerprints := cmd.Flags().StringSlice("fingerprint", nil,
		"a value that is no longer in the store, or in a store out of reach")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ended := *fingerprints
		for _, name := range args {
			err := k.edit(cmd.Context(), func(keys keyring.Keys) error {
				ended = append(keys.Revoke(name, *previous), *fingerprints...)
				return nil
			})
			if err != nil {
				return err
			}
		}
		if len(ended) == 0 {
			return status.Error(codes.NotFound, "there is no such key to revoke; `fleetlane key list` shows them")
		}
		signed := &pb.ListDeliveriesResponse{}
		for _, fingerprint := range ended {
			if err := k.distrust(cmd.Context(), fingerprint, signed); err != nil {
				return status.Errorf(status.Code(err),
					"%s\nthe control plane has not been told; finish with `fleetlane key revoke --fingerprint %s`",
					status.Convert(err).Message(), strings.Join(ended, ","))
			}
		}
		return k.Show(signed, func() { shell.Table(k.App, shell.DeliveryHeader, signed.Deliveries, shell.DeliveryRow) })
	}
	return cmd
}

func (k *keyCommands) distrust(ctx context.Context, fingerprint string, signed *pb.ListDeliveriesResponse) error {
	c, err := k.Client(ctx)
	if err != nil {
		return err
	}
	err = c.Post(ctx, "/v1/keys:revoke", &pb.RevokeKeyRequest{Fingerprint: fingerprint}, &pb.RevokeKeyResponse{})
	if err != nil {
		return err
	}
	response := &pb.DistrustKeyResponse{}
	if err := c.Post(ctx, "/v1/keys:distrust", &pb.DistrustKeyRequest{Fingerprint: fingerprint}, response); err != nil {
		return err
	}
	k.Say("Revoked %s. Cancelled actions: %s", fingerprint, cmp.Or(strings.Join(response.Cancelled, ", "), "none"))
	return shell.Fetch(
		ctx,
		c,
		"/v1/deliveries",
		url.Values{"fingerprint": {fingerprint}},
		0,
		signed,
		func() int { return len(signed.Deliveries) },
	)
}
