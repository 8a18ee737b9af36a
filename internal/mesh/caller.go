package mesh

import (
	"context"
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

const authorization = "authorization"

type callerKey struct{}

// Caller returns who is calling. A service that calls in its own name has no role.
func Caller(ctx context.Context) access.Principal {
	caller, _ := ctx.Value(callerKey{}).(access.Principal)
	return caller
}

// Bearer returns the token that came with the call, or "".
func Bearer(ctx context.Context) string {
	values := metadata.ValueFromIncomingContext(ctx, authorization)
	if len(values) == 0 {
		return ""
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// WithBearer returns a context whose outgoing calls carry token, unless that is empty.
func WithBearer(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, authorization, "Bearer "+token)
}

// peerName returns the name in the certificate that the handshake verified.
func peerName(ctx context.Context) string {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return ""
	}
	info, ok := p.AuthInfo.(credentials.TLSInfo)
	if !ok || len(info.State.PeerCertificates) == 0 {
		return ""
	}
	id, err := x509svid.IDFromCert(info.State.PeerCertificates[0])
	if err != nil {
		return ""
	}
	return nameOf(id)
}

// authorize decides whether the holder of a certificate, with a token or
// without, may call method, and in whose name.
func authorize(
	ctx context.Context,
	method, certificate, token string,
	current func() *access.Rules,
) (access.Principal, error) {
	rule := rules[method]
	kind := service.Kind(certificate)
	if slices.Contains(rule.services, kind) {
		return access.Principal{Name: certificate}, nil
	}
	// Of the services, only the gateway speaks for people.
	if rule.role == 0 && !rule.customers || kind != "" && kind != service.Gateway {
		return access.Principal{}, status.Errorf(codes.PermissionDenied, "the certificate of %q may not call %s",
			certificate, method)
	}
	rules := current()
	caller, known := rules.Certificate(certificate)
	if kind == "" && !known {
		return caller, status.Errorf(codes.PermissionDenied,
			"the certificate of %q has no role; list it under certificates in access.yaml", certificate)
	}
	if kind == service.Gateway || token != "" {
		var err error
		caller, err = rules.Authenticate(ctx, token)
		if err != nil {
			return caller, err
		}
	}
	switch isCustomer := caller.Customer != nil; {
	case isCustomer && !rule.customers:
		return caller, status.Error(codes.PermissionDenied, "a customer may call only what is under /v1/customer")
	case !isCustomer && rule.customers:
		return caller, status.Errorf(codes.PermissionDenied, "%s is no customer's person in access.yaml", caller.Name)
	}
	if caller.Role < rule.role {
		return caller, status.Errorf(codes.PermissionDenied,
			"this needs the role %s, and %s has the role %s in access.yaml%s", rule.role, caller.Name, caller.Role,
			caller.Hint)
	}
	return caller, nil
}
