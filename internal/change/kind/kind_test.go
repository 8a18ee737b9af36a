package kind

import (
	"strings"
	"testing"
)

func TestWhatAWordStandsFor(t *testing.T) {
	for word, want := range map[string]Kind{
		"Roll": Roll, "Restart": Restart, "RunJob": Job, "DeleteSpace": Operation, "cache.flush-2": Operation,
		"": None, "a b": None, "2fast": None, strings.Repeat("a", 65): None,
	} {
		if got := Parse(word); got != want {
			t.Errorf("%q is kind %d, want %d", word, got, want)
		}
	}
}

func TestEachKindHasOnePerformer(t *testing.T) {
	for k, traits := range table {
		if k != None && traits.ByOperator == traits.OnLane {
			t.Errorf("kind %d has none, or both", k)
		}
	}
}
