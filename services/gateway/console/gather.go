package console

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	pageSize   = 50
	everything = math.MaxInt32
	// patience bounds a call that a page can do without, and the search for a page's items.
	patience = 5 * time.Second
)

type rpc[Q, A any] = func(context.Context, Q, ...grpc.CallOption) (A, error)

// gather makes a page's calls one after another, and remembers the first failure.
type gather struct {
	ctx context.Context
	err error
}

func get[Q, A any](g *gather, call rpc[Q, A], request Q) (answer A) {
	if g.err == nil {
		answer, g.err = call(g.ctx, request)
	}
	return answer
}

// try makes a call that the page can do without.
func try[Q, A any](v visit, call rpc[Q, A], request Q) (A, error) {
	ctx, cancel := context.WithTimeout(v.Context(), patience)
	defer cancel()
	return call(ctx, request)
}

// unhurried gives a call its own time, so that work of many calls is not cut off. It still ends with the request.
func unhurried[Q, A any](v visit, call rpc[Q, A], request Q) (A, error) {
	ctx, cancel := context.WithTimeout(v.lasting, callTimeout)
	defer cancel()
	return call(ctx, request)
}

// listing is the answer of a List RPC. Its items are its first field.
type listing interface {
	proto.Message
	GetNextPageToken() string
}

// list goes on until it has size items or the list ends, since a service's own page may be short or empty.
// If that takes too long, the answer is short too, and has a next page.
func list[Q proto.Message, A listing](g *gather, call rpc[Q, A], request Q, size int32) (all A) {
	giveUp := time.Now().Add(patience)
	set(request, "page_size", size)
	all = get(g, call, request)
	for g.err == nil && all.GetNextPageToken() != "" && length(all) < size && time.Now().Before(giveUp) {
		set(request, "page_token", all.GetNextPageToken())
		set(request, "page_size", size-length(all))
		set(request, "count", false)
		set(all, "next_page_token", "")
		if page := get(g, call, request); g.err == nil {
			proto.Merge(all, page)
		}
	}
	return all
}

// set sets a field, if the message has it.
func set(message proto.Message, name protoreflect.Name, value any) {
	m := message.ProtoReflect()
	if field := m.Descriptor().Fields().ByName(name); field != nil {
		m.Set(field, protoreflect.ValueOf(value))
	}
}

func length(l listing) int32 {
	m := l.ProtoReflect()
	return int32(m.Get(m.Descriptor().Fields().ByNumber(1)).List().Len())
}

// page returns the token of the page to show. A link names the tokens of all pages up to it, which gives the way back.
func (v visit) page() string {
	if trail := v.Form["page"]; len(trail) > 0 {
		return trail[len(trail)-1]
	}
	return ""
}
