package fleet

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/wire"
)

var (
	settingName   = regexp.MustCompile(`^\w+(:[\w.-]+)*$`)
	isSwitch      = regexp.MustCompile(`^(?i:true|false|yes|no|on|off)$`)
	secretSetting = regexp.MustCompile(`(?i)(secret((:|__).*)?|token|password|connectionstring|(:|__)key)$`)
)

// checker collects the problems of one record.
type checker struct {
	node     yamlfile.Node
	defaults []yamlfile.Node
	problems []error
	// ofProduct is true for a record that follows one.
	ofProduct bool
}

// require notes a problem with the field at the dotted path unless ok. It blames the file that set the field.
func (c *checker) require(ok bool, path, format string, args ...any) {
	if ok {
		return
	}
	names := strings.Split(path, ".")
	at, own := c.node.Find(names...)
	for _, defaults := range c.defaults {
		if inherited, set := defaults.Find(names...); set && !own {
			at = inherited
		}
	}
	c.problems = append(c.problems, at.Errorf(path+" "+format, args...))
}

// requireAbility blames the record for a field that its executor cannot use, since other records may.
func (c *checker) requireAbility(ok bool, field, problem string) {
	if !ok {
		c.problems = append(
			c.problems,
			c.node.At(field).Errorf("%s %s; `%[1]s: off` switches a default off", field, problem),
		)
	}
}

func (r *Record) checkImages(c *checker) {
	c.require(len(r.Images) <= image.MaxFurther, "images", "may list at most %d", image.MaxFurther)
	c.require(len(r.Images) == 0 || r.Image != "", "images", "move with an image, and there is none")
	for i, repository := range r.Images {
		c.require(
			image.ValidRepository(repository),
			"images",
			"has %q, which is not a repository without a tag",
			repository,
		)
		twice := slices.ContainsFunc(r.Repositories()[:i+1], image.Ref{Repository: repository}.In)
		c.require(!twice, "images", "repeats %s; list each further image once", repository)
	}
}

func (r *Record) check(defaults []yamlfile.Node, node yamlfile.Node) []error {
	c := &checker{node: node, defaults: defaults, ofProduct: r.FollowsProduct()}
	can := r.Executor.Abilities()
	c.require(wire.ValidDeployment(r.ID), "id",
		"%q must be a letter or digit, then up to 62 letters, digits, '.', '_' and '-'", r.ID)
	c.require(r.Image == "" || r.FollowsProduct() || image.ValidRepository(r.Image), "image",
		"must be a lower-case repository such as registry.example.com/portal, with no scheme, tag or digest")
	c.require(r.Image != "" || r.PinnedImageTag == "" && !can.Observe, "image", "is missing; name the repository")
	c.require(r.PinnedImageTag == "" || tags.Valid(r.PinnedImageTag), "pinnedImageTag",
		"%q must be up to 128 letters, digits, '.', '_' and '-'", r.PinnedImageTag)
	_, validURL := wire.LaneEndpoint(r.URL)
	c.require(r.URL == "" || validURL, "url", "must be an http or https URL without a user name, query or fragment")
	for _, key := range [][2]string{
		{"announcementKeySecret", r.AnnouncementKeySecret},
		{"controlLaneKeySecret", r.ControlLaneKeySecret},
	} {
		field, name := key[0], key[1]
		err := keyring.CheckName(name)
		c.require(name == "" || err == nil, field, "%v", err)
		c.require(name != keyring.Fleet, field,
			"cannot be the fleet secret, which every install holds; name a key of this install's own")
	}
	spelled := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.Labels)) {
		other, twice := spelled[strings.ToLower(name)]
		c.require(!twice, "labels", "%q and %q differ only in letter case; spell them alike, also in defaults.yaml",
			other, name)
		spelled[strings.ToLower(name)] = name
	}
	_, bare := image.BareHost(r.Registry.Host)
	c.require(r.Registry.Host == "" || bare, "registry.host", "must be a bare host or host:port")
	c.require(r.Registry == Registry{} || wire.ValidURL(r.Registry.ValidationURL), "registry.validationUrl",
		"must be an http or https URL without a user name")
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		c.require(settingName.MatchString(name), "settings", "has the name %q; write names as in SelfUpdate:CanPatch",
			name)
		c.require(!secretSetting.MatchString(name), "settings",
			"cannot hold %s, since records are no place for secrets; put it in the install's secret directory", name)
	}
	c.require(r.Health == nil || wire.ValidURL(r.Health.URL) && r.Health.Timeout >= 0, "health",
		"needs an http or https url without a user name, and no negative timeout")
	c.require(r.Migration == nil || r.Migration.Job.Name != "", "migration", "needs a job")
	c.requireAbility(r.Migration == nil || can.Migrate, "migration", "needs executor.kubernetes")
	c.requireAbility(
		r.Rollback != RollbackAuto || can.GoBack,
		"rollback",
		"can be auto only with executor.kubernetes, executor.helm or executor.git.observe",
	)
	c.requireAbility(r.Health == nil || !can.Deferred || can.Observe, "health",
		"needs executor.git.observe, or it would ask the old version")
	c.require(len(r.Maintenance.Windows) == 0 || r.Maintenance.TimeZone != "", "maintenance",
		"needs a timeZone, such as Europe/Berlin or UTC")
	c.require(len(r.Hold) <= maxHold && !isSwitch.MatchString(r.Hold), "hold",
		"must say why releases leave the install out, in at most %d bytes; remove it to end the hold", maxHold)
	if r.Retire != nil {
		_, named := r.Jobs[r.Retire.Job]
		c.require(named, "retire.job", "%q must be one of the record's jobs", r.Retire.Job)
	}
	r.checkImages(c)
	r.checkProduct(c)
	r.checkGates(c)
	r.checkPromotion(c)
	r.checkConsent(c)
	r.Approval.check(c)
	r.Executor.check(c)
	return c.problems
}

func (a Approval) check(c *checker) {
	c.require(a.Quorum >= 1 && a.Quorum <= 100, "approval.quorum", "must be between 1 and 100")
	c.require(len(a.Approvers) == 0 || len(a.Approvers) >= a.Quorum, "approval.approvers",
		"lists %d, so a quorum of %d can never be met", len(a.Approvers), a.Quorum)
	c.require(a.ExpiresAfter >= time.Second, "approval.expiresAfter", "must be at least 1s")
}
