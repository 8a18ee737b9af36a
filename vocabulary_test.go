package fleetlane

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// rulePackages decide what may run, and what is said of it.
var rulePackages = regexp.MustCompile(
	`^(services/(router|approver)/|services/operator/\w+\.go|internal/(change|store|tunnel)/)`,
)

// TestRulesUseTheTypesThatOwnEachQuestion keeps a rule from answering for itself what one package answers for all.
func TestRulesUseTheTypesThatOwnEachQuestion(t *testing.T) {
	rules := []struct{ why, owner, expression string }{
		{
			"only packages version and product compare versions",
			`^internal/change/(version|product)/`,
			`^[\w.()]*(Tag|ImageDigest)(\(\))? [!=]= [^"]|^\S+ [!=]= [\w.()]*(Tag|ImageDigest)(\(\))?$|\.Versioning\.\w+$`,
		},
		{
			"rules read a plan's effects, and not its steps",
			`^internal/change/plan/|^services/operator/health\.go`,
			`\.Get(SetImages|RestartPods|AwaitRollout|RunJob|RunCommand|DispatchWorkflow|ChangeHelmRelease|CommitValues|AwaitSync)$`,
		},
		{
			"only release.KindOf and release.TriggerOf say which release it is", `^internal/change/release/`,
			`\.(Get)?(Reverts|Channel)(\(\))? [!=]= ""$|\.(Get)?FollowsPins$`,
		},
		{
			"only package kind reads the word for a kind",
			`^internal/change/(kind|release)/`,
			`\.(Get)?Kind(\(\))? [!=]= ("\w|kind\.)`,
		},
	}
	files := token.NewFileSet()
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		source := strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") &&
			!strings.HasSuffix(path, ".pb.go")
		if err != nil || !source || !rulePackages.MatchString(path) {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, rule := range rules {
			if regexp.MustCompile(rule.owner).MatchString(path) {
				continue
			}
			forbidden := regexp.MustCompile(rule.expression)
			for node := range ast.Preorder(file) {
				if expression, ok := node.(ast.Expr); ok && forbidden.MatchString(types.ExprString(expression)) {
					t.Errorf("%s has %s, but %s", files.Position(node.Pos()), types.ExprString(expression), rule.why)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
