// Package paging cuts lists into pages. A page's cost is bounded however long
// the list is, so a page may be short, or even empty, before the last.
package paging

import (
	"cmp"
	"encoding/base64"
	"iter"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	defaultSize = 50
	maxSize     = 500
	// maxBytes keeps a page, with the item that crosses it, under gRPC's 4 MiB.
	maxBytes = 2 << 20
	// maxScanned bounds the search for items that pass a filter.
	maxScanned = 20_000
)

// Request is any list request.
type Request interface {
	GetPageSize() int32
	GetPageToken() string
}

// Page is the page that a caller asks for.
type Page struct {
	// After is the key of the last item that the caller has seen.
	After string
	size  int
}

// Size returns how many items it may have.
func (p Page) Size() int { return p.size }

// Of reads the page that request asks for.
func Of(request Request) (Page, error) {
	if request.GetPageSize() < 0 {
		return Page{}, status.Error(codes.InvalidArgument, "pageSize cannot be negative")
	}
	after, err := base64.RawURLEncoding.DecodeString(request.GetPageToken())
	if err != nil || !utf8.Valid(after) {
		return Page{}, status.Error(codes.InvalidArgument,
			"pageToken is not one that this list gave out; start again without it")
	}
	return Page{string(after), min(cmp.Or(int(request.GetPageSize()), defaultSize), maxSize)}, nil
}

// Fill takes one page from rows, which must start behind page.After. The
// function item turns a row into its item, or returns nil to leave it out.
func Fill[R any, M proto.Message](page Page, rows iter.Seq2[string, R], item func(R) M) (items []M, nextToken string) {
	scanned := 0
	size := 0
	last := ""
	for key, row := range rows {
		if scanned == maxScanned {
			return items, token(last)
		}
		if m := item(row); m.ProtoReflect().IsValid() {
			// A full page leads on only once a further item is found, so that the next one is not empty.
			if len(items) == page.size || size > maxBytes {
				return items, token(last)
			}
			items = append(items, m)
			size += proto.Size(m)
		}
		scanned, last = scanned+1, key
	}
	return items, ""
}

func token(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }

// Count returns how many of all the rows have an item. Unlike a page's, its cost grows with the list.
func Count[R any, M proto.Message](rows iter.Seq2[string, R], item func(R) M) (total int32) {
	for _, row := range rows {
		if item(row).ProtoReflect().IsValid() {
			total++
		}
	}
	return total
}
