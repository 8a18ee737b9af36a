package ledger

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
)

// Key joins parts into a key that sorts by each in turn. No part but the last may hold a space.
func Key(parts ...string) string { return strings.Join(parts, " ") }

// First returns the first part of a key.
func First(key string) string {
	part, _, _ := strings.Cut(key, " ")
	return part
}

// Number spells n as a part of a key, so that text order is numeric order.
func Number(n uint64) string { return fmt.Sprintf("%016x", n) }

// Time spells t as a part of a key, so that text order is time order.
func Time(t time.Time) string { return t.UTC().Format(timeLayout) }

const timeLayout = "2006-01-02T15:04:05.000000000Z"

// Range selects keys.
type Range struct {
	Prefix string
	// After, unless empty, resumes behind this key in the direction of travel.
	After   string
	Reverse bool
}

// Under selects the keys that start with the given parts.
func Under(parts ...string) Range { return Range{Prefix: Key(parts...) + " "} }

// Table names a set of messages of one type. Names and key layouts are part of the [Format].
type Table[M proto.Message] string

// upgrader is a row that can fill in what an earlier release did not store.
type upgrader interface{ Upgrade() }

// keepUnknown lets a replica rewrite a row without stripping the fields that a newer release stored there.
var keepUnknown = proto.UnmarshalOptions{Merge: true}

// Get returns the message at key, or nil.
func (t Table[M]) Get(tx *Tx, key string) (m M) {
	if value := tx.get(string(t), key); value != nil {
		return t.decode(tx, value, keepUnknown)
	}
	return m
}

// Peek is like Get, for a type that declares only some of a row's fields. It skips
// the others, which is faster, so the result must never be stored.
func (t Table[M]) Peek(tx *Tx, key string) (m M) {
	if value := tx.get(string(t), key); value != nil {
		return t.decode(tx, value, proto.UnmarshalOptions{Merge: true, DiscardUnknown: true})
	}
	return m
}

// Read returns the message at key, or nil, from a view of its own.
func (t Table[M]) Read(ctx context.Context, l *Ledger, key string) (m M, err error) {
	err = l.View(ctx, func(tx *Tx) error {
		m = t.Get(tx, key)
		return nil
	})
	return m, err
}

// First returns the first message in r and its key, or nil, from a view of its own.
func (t Table[M]) First(ctx context.Context, l *Ledger, r Range) (key string, m M, err error) {
	err = l.View(ctx, func(tx *Tx) error {
		for key, m = range t.Scan(tx, r) {
			break
		}
		return nil
	})
	return key, m, err
}

// Last returns up to n messages from the end of r, in order.
func (t Table[M]) Last(tx *Tx, r Range, n int) (last []M) {
	r.Reverse = true
	for _, m := range t.Scan(tx, r) {
		last = append(last, m)
		if len(last) == n {
			break
		}
	}
	slices.Reverse(last)
	return last
}

// Put stores m at key.
func (t Table[M]) Put(tx *Tx, key string, m M) {
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, m)
	tx.Fail(err)
	tx.put(string(t), key, value)
}

// Delete removes the message at key, if there is one.
func (t Table[M]) Delete(tx *Tx, key string) { tx.put(string(t), key, nil) }

// Clear removes the messages in r.
func (t Table[M]) Clear(tx *Tx, r Range) { Index(t).Clear(tx, r) }

// Scan yields the messages in r. The loop may write to the table.
func (t Table[M]) Scan(tx *Tx, r Range) iter.Seq2[string, M] {
	return func(yield func(string, M) bool) {
		tx.Fail(
			tx.rows.Scan(
				string(t),
				r,
				func(key string, value []byte) bool { return yield(key, t.decode(tx, value, keepUnknown)) },
			),
		)
	}
}

func (t Table[M]) decode(tx *Tx, value []byte, options proto.UnmarshalOptions) (m M) {
	m = m.ProtoReflect().Type().New().Interface().(M)
	if err := options.Unmarshal(value, m); err != nil {
		tx.Fail(fmt.Errorf("reading from %s: %w", string(t), err))
	}
	if old, ok := any(m).(upgrader); ok {
		old.Upgrade()
	}
	return m
}

// Index names a table of text, whose values are usually keys of another table.
type Index string

// Get returns the text at key, or "".
func (x Index) Get(tx *Tx, key string) string { return string(tx.get(string(x), key)) }

// Has reports whether key is there.
func (x Index) Has(tx *Tx, key string) bool { return tx.get(string(x), key) != nil }

// Put stores value at key.
func (x Index) Put(tx *Tx, key, value string) { tx.put(string(x), key, append([]byte{}, value...)) }

// Delete removes key, if it is there.
func (x Index) Delete(tx *Tx, key string) { tx.put(string(x), key, nil) }

// Clear removes the keys in r.
func (x Index) Clear(tx *Tx, r Range) {
	for key := range x.Scan(tx, r) {
		x.Delete(tx, key)
	}
}

// Scan yields the keys and values in r. The loop may write to the index.
func (x Index) Scan(tx *Tx, r Range) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		tx.Fail(tx.rows.Scan(string(x), r, func(key string, value []byte) bool { return yield(key, string(value)) }))
	}
}

// FirstParts returns the first part of each key.
func (x Index) FirstParts(tx *Tx) (parts []string) {
	for key := range x.Scan(tx, Range{}) {
		parts = append(parts, First(key))
	}
	return parts
}
