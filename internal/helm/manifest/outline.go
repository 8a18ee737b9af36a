package manifest

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetlane/fleetlane/internal/helm/values"
)

// A place is a value within an object, or the want of one.
type place struct {
	present bool
	// path counts the items of lists, as in spec.ports[1].port.
	path  string
	value any
	// parent is the key of the map or list that holds it.
	parent string
}

// An outline has every value of an object, also each map and list, by a key. Unlike a path,
// the key of a named item stays the same when another is put before it.
type outline map[string]place

// bookkeeping has the paths that the API server and controllers write by themselves.
var bookkeeping = []string{
	"apiVersion", "status", "metadata.uid", "metadata.resourceVersion", "metadata.generation",
	"metadata.creationTimestamp", "metadata.managedFields", "metadata.namespace",
	`metadata.annotations.deprecated\.daemonset\.template\.generation`,
}

func (r Resource) outline() outline {
	o := outline{}
	o.add("", place{present: true, value: r.tree})
	return o
}

func (o outline) add(key string, p place) {
	if slices.Contains(bookkeeping, p.path) {
		return
	}
	o[key] = p
	switch value := p.value.(type) {
	case map[string]any:
		for name, member := range value {
			o.add(key+"."+strconv.Quote(name), place{true, values.Member(p.path, name), member, key})
		}
	case []any:
		for i, name := range itemNames(value) {
			o.add(key+"["+name+"]", place{true, values.Item(p.path, i), value[i], key})
		}
	}
}

// itemNames tells the items of a list apart: by a field that does so, or else by their positions.
func itemNames(list []any) []string {
	names := make([]string, len(list))
	for _, field := range []string{"mountPath", "name", "containerPort", "port"} {
		distinct := map[string]bool{}
		for i, item := range list {
			members, _ := item.(map[string]any)
			if name, named := members[field]; named {
				names[i] = field + "=" + strconv.Quote(spell(name))
				distinct[names[i]] = true
			}
		}
		if len(distinct) == len(list) {
			return names
		}
	}
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// size returns the number of members or items of a map or list.
func (p place) size() (size int, holds bool) {
	switch value := p.value.(type) {
	case map[string]any:
		return len(value), true
	case []any:
		return len(value), true
	}
	return 0, false
}

// A fieldChange is one value that differs between two objects.
type fieldChange struct {
	key           string
	before, after place
	// reordered is true for a list whose named items are in another order.
	reordered bool
}

// shown returns the place by which the change is named.
func (c fieldChange) shown() place {
	if c.after.present {
		return c.after
	}
	return c.before
}

// changesTo returns what differs in another outline, in the order of the paths.
func (o outline) changesTo(other outline) (changes []fieldChange) {
	keys := maps.Clone(o)
	maps.Copy(keys, other)
	for key := range keys {
		c := fieldChange{key: key, before: o[key], after: other[key]}
		sizeBefore, heldBefore := c.before.size()
		sizeAfter, holdsAfter := c.after.size()
		if heldBefore && holdsAfter && reflect.TypeOf(c.before.value) == reflect.TypeOf(c.after.value) {
			c.reordered = reordered(c.before.value, c.after.value)
			if c.reordered {
				changes = append(changes, c)
			}
			continue
		}
		// What a map or list holds has keys of its own.
		c.before.present = c.before.present && sizeBefore == 0
		c.after.present = c.after.present && sizeAfter == 0
		if c.before.present != c.after.present || c.after.present && !reflect.DeepEqual(c.before.value, c.after.value) {
			changes = append(changes, c)
		}
	}
	slices.SortFunc(changes, func(a, b fieldChange) int {
		return cmp.Or(strings.Compare(a.shown().path, b.shown().path), strings.Compare(a.key, b.key))
	})
	return changes
}

// reordered reports whether two lists have their common items in different orders.
func reordered(before, after any) bool {
	common := func(list, other any) []string {
		items, _ := list.([]any)
		otherItems, _ := other.([]any)
		otherNames := itemNames(otherItems)
		slices.Sort(otherNames)
		return slices.DeleteFunc(itemNames(items), func(name string) bool {
			_, shared := slices.BinarySearch(otherNames, name)
			return !shared
		})
	}
	return !slices.Equal(common(before, after), common(after, before))
}

// Distance counts the resources and the fields in which two renderings differ.
func Distance(a, b Resources) (distance int) {
	for id, r := range a {
		distance += len(r.outline().changesTo(b[id].outline()))
	}
	for id := range b {
		if _, shared := a[id]; !shared {
			distance++
		}
	}
	return distance
}

// Overwritten returns the paths that change from live to result, though the manifests from and to agree
// on them. There somebody else has changed what the chart sets.
func Overwritten(live, result, from, to Resource) (paths []string) {
	before := live.outline()
	after := result.outline()
	old := from.outline()
	next := to.outline()
	for _, c := range before.changesTo(after) {
		// A manifest leaves much to defaults, so the nearest place that it names decides.
		key := c.key
		for !old[key].present && !next[key].present {
			key = cmp.Or(before[key].parent, after[key].parent)
		}
		if old[key].present == next[key].present && reflect.DeepEqual(old[key].value, next[key].value) {
			paths = append(paths, c.shown().path)
		}
	}
	return slices.Compact(paths)
}
