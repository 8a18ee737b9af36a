package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/revision"
	"github.com/fleetlane/fleetlane/internal/config/schedule"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
)

// Load reads every record in dir, with the layers beside it. If any is wrong, it returns all problems,
// one to a line, and no records.
func Load(dir string) (*Fleet, error) { return new(Loader).Load(dir, nil) }

// directory is what each entry of the fleet directory held when it was last read.
type directory struct {
	path string
	inheritance
	// entries are in order of name.
	entries []entry
}

// inheritance is what lies under the records' own settings.
type inheritance struct {
	defaults []yamlfile.Node
	layers   layers
}

type entry struct {
	name    string
	role    role
	records []*Record
	freezes []schedule.Freeze
	problem error
}

// role is what an entry of the directory is for.
type role int

const (
	ignored role = iota
	subfolder
	holdsDefaults
	holdsFreezes
	holdsRecords
)

// roleOf goes by the name alone, so it does not know a subfolder.
func roleOf(name string) role {
	name = strings.ToLower(name)
	switch extension := filepath.Ext(name); {
	case strings.HasPrefix(name, "."), extension != ".yaml" && extension != ".yml":
		return ignored
	case name == "defaults"+extension:
		return holdsDefaults
	case name == "freezes"+extension:
		return holdsFreezes
	}
	return holdsRecords
}

// readAll fails only for what keeps any record from being read.
func (d *directory) readAll() error {
	listing, err := os.ReadDir(d.path)
	if err != nil {
		return fmt.Errorf("reading the fleet directory: %w", err)
	}
	for _, file := range listing {
		if roleOf(file.Name()) != holdsDefaults {
			continue
		}
		if err := d.readDefaults(file.Name()); err != nil {
			return err
		}
	}
	for _, file := range listing {
		d.entries = append(d.entries, d.read(file.Name(), file.IsDir()))
	}
	return nil
}

// readDefaults checks them by themselves, so that a mistake is reported once, not for each record.
func (d *directory) readDefaults(name string) error {
	file, err := yamlfile.Read(filepath.Join(d.path, name))
	if err != nil {
		return err
	}
	root, err := file.Decode(newRecord())
	if err != nil {
		return err
	}
	if id, ok := root.Find("id"); ok {
		return id.Errorf("defaults cannot set an id; move this record to another file")
	}
	d.defaults = append(d.defaults, root)
	return nil
}

// unreadable names the entries that could not be read at all. That may pass without an edit.
func (d *directory) unreadable() (names []string) {
	for _, e := range d.entries {
		if _, is := errors.AsType[*fs.PathError](e.problem); is {
			names = append(names, e.name)
		}
	}
	return names
}

// readAgain takes in one entry that was edited, made or removed. It must not hold defaults.
func (d *directory) readAgain(name string) {
	i, found := slices.BinarySearchFunc(
		d.entries,
		name,
		func(e entry, name string) int { return cmp.Compare(e.name, name) },
	)
	info, err := os.Lstat(filepath.Join(d.path, name))
	switch gone := errors.Is(err, fs.ErrNotExist); {
	case gone && found:
		d.entries = slices.Delete(d.entries, i, i+1)
	case gone:
	case found:
		d.entries[i] = d.read(name, err == nil && info.IsDir())
	default:
		d.entries = slices.Insert(d.entries, i, d.read(name, err == nil && info.IsDir()))
	}
}

func (d *directory) read(name string, isDir bool) entry {
	e := entry{name: name, role: roleOf(name)}
	if isDir && e.role == ignored && !strings.HasPrefix(name, ".") {
		e.role = subfolder
	}
	if e.role != holdsRecords && e.role != holdsFreezes {
		return e
	}
	file, err := yamlfile.Read(filepath.Join(d.path, name))
	problems := []error{err}
	for _, document := range file.Documents {
		for _, node := range document.Items() {
			problems = append(problems, e.add(d.inheritance, node))
		}
	}
	e.problem = errors.Join(problems...)
	return e
}

func (e *entry) add(inherited inheritance, node yamlfile.Node) error {
	if e.role == holdsRecords {
		r, err := inherited.readRecord(node)
		if err == nil {
			e.records = append(e.records, r)
		}
		return err
	}
	var freeze schedule.Freeze
	if err := node.Decode(&freeze); err != nil {
		return err
	}
	if !freeze.Until.After(freeze.From.Time) || freeze.Reason == "" {
		return node.Errorf("a freeze needs a reason, and an until that is after its from")
	}
	e.freezes = append(e.freezes, freeze)
	return nil
}

// fleet puts the entries together.
func (d *directory) fleet() (*Fleet, error) {
	f := &Fleet{Revision: revision.Of(d.path), Records: make([]*Record, 0, len(d.entries)), inherited: d.inheritance}
	if path := d.layers.path; path != "" {
		f.shared = append(f.shared, path)
		f.Revision = revision.Of(d.path, path)
	}
	var problems []error
	for _, e := range d.entries {
		f.Records = append(f.Records, e.records...)
		f.Freezes = append(f.Freezes, e.freezes...)
		if e.problem != nil {
			problems = append(problems, e.problem)
		}
		switch e.role {
		case subfolder:
			f.Unread = append(f.Unread, e.name)
		case holdsDefaults, holdsFreezes:
			f.shared = append(f.shared, filepath.Join(d.path, e.name))
		case holdsRecords, ignored:
		}
	}
	if err := errors.Join(append(problems, f.index())...); err != nil {
		return nil, eachOnce(err)
	}
	sum := sha256.New()
	freezes, err := json.Marshal(f.Freezes)
	sum.Write(freezes)
	var buffer []byte
	for _, r := range f.Records {
		buffer = append(buffer[:0], r.Hash...)
		sum.Write(buffer)
	}
	f.hash = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	return f, err
}

// index sorts the records, and finds ids that are taken twice. Peers look keys up by id in any case, so ids must differ in more than case.
func (f *Fleet) index() error {
	var problems []error
	f.byFoldedID = make(map[string]*Record, len(f.Records))
	for _, r := range f.Records {
		folded := strings.ToLower(r.ID)
		if first := f.byFoldedID[folded]; first != nil {
			problems = append(
				problems,
				fmt.Errorf("%s: id %q is taken by the record at %s", r.Source, r.ID, first.Source),
			)
		}
		f.byFoldedID[folded] = r
	}
	slices.SortFunc(f.Records, func(a, b *Record) int { return strings.Compare(a.ID, b.ID) })
	return errors.Join(problems...)
}

// eachOnce drops repeated lines, since every record runs into a mistake in the defaults.
func eachOnce(err error) error {
	lines := strings.Split(err.Error(), "\n")
	seen := map[string]bool{}
	once := slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		repeated := seen[line]
		seen[line] = true
		return repeated
	})
	if len(once) == len(lines) {
		return err
	}
	return errors.New(strings.Join(once, "\n"))
}

// decodeNodes lays the nodes over each other, in order.
func decodeNodes(nodes []yamlfile.Node) (*Record, error) {
	r := newRecord()
	for _, node := range nodes {
		if err := node.Decode(r); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (in inheritance) readRecord(node yamlfile.Node) (*Record, error) {
	nodes := append(slices.Clip(in.defaults), node)
	r, err := decodeNodes(nodes)
	if err != nil {
		if node.Names("layers") {
			err = node.Errorf("layers belong in %s beside the directory of records, and not in it", layersFile)
		}
		return nil, err
	}
	unlayered := r.AsInstall()
	if chosen := in.layers.selecting(unlayered); len(chosen) > 0 {
		nodes = slices.Clone(in.defaults)
		for _, l := range chosen {
			nodes = append(nodes, l.settings)
		}
		nodes = append(nodes, node)
		if r, err = decodeNodes(nodes); err != nil {
			return nil, err
		}
	}
	r.ownOperator = unlayered.Operator
	r.Executor.dropUnchosen(nodes)
	r.takeProduct(nodes)
	r.takePromotion(node)
	r.takeConsent(nodes)
	r.Hold = strings.TrimSpace(r.Hold)
	r.AnnouncementKeySecret = strings.TrimSpace(r.AnnouncementKeySecret)
	r.ControlLaneKeySecret = strings.TrimSpace(r.ControlLaneKeySecret)
	if h := r.Executor.Helm; h != nil && h.ByChart() && r.Image == "" {
		r.Image, _ = h.OCI()
	}
	if err := errors.Join(r.check(nodes[:len(nodes)-1], node)...); err != nil {
		return nil, err
	}
	data, err := json.Marshal(r)
	r.Hash = hash(data)
	r.Source = node.String()
	return r, err
}
