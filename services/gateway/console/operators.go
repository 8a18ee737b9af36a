package console

import (
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// operator is a remote one, with how many open actions wait for it if it is missed.
type operator struct {
	*pb.RemoteOperator
	Waiting int32
}

// isMissed reports whether installs depend on an operator that cannot be reached. Files reach an offline one.
func isMissed(o *pb.RemoteOperator) bool {
	return o.Deployments > 0 && !o.Connected && (!o.Offline || o.AwaitsReadmission)
}

func (c *console) allOperators(v visit) (*pb.ListOperatorsResponse, error) {
	g := &gather{ctx: v.Context()}
	all := list(g, c.Remotes.ListOperators, &pb.ListOperatorsRequest{}, everything)
	return all, g.err
}

func (c *console) withWork(g *gather, remotes []*pb.RemoteOperator) (operators []operator) {
	for _, remote := range remotes {
		o := operator{RemoteOperator: remote}
		if isMissed(remote) || remote.Offline {
			request := &pb.ListActionsRequest{Operator: remote.Name, OnlyOpen: true, Count: true, PageSize: 1}
			o.Waiting = get(g, c.Router.ListActions, request).GetTotalSize()
		}
		operators = append(operators, o)
	}
	return operators
}

type operatorsPage struct {
	Operators     []operator
	NextPageToken string
}

func (c *console) operators(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	found := list(g, c.Remotes.ListOperators, &pb.ListOperatorsRequest{PageToken: v.page()}, pageSize)
	operators := c.withWork(g, slices.Concat(found.GetMissing(), found.GetOperators()))
	return "Remote operators", operatorsPage{operators, found.GetNextPageToken()}, g.err
}

func (c *console) revokeOperator(v visit) (string, error) {
	_, err := c.Remotes.RevokeOperator(v.Context(), &pb.RevokeOperatorRequest{Name: v.PathValue("name")})
	return "/operators", err
}

func (c *console) readmitOperator(v visit) (string, error) {
	_, err := c.Remotes.ReadmitOperator(v.Context(), &pb.ReadmitOperatorRequest{Name: v.PathValue("name")})
	return "/operators", err
}
