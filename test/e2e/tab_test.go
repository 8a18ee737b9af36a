package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the console's pages")

// tab is a browser on a control plane's console, as wide as a phone.
type tab struct {
	peer.Browser
	t      testing.TB
	server string
}

func openTab(p *Plane, as client.Client) tab {
	b := tab{peer.StartBrowser(p.T), p.T, p.Admin.Server}
	b.Screen(390, "dark")
	b.signIn(as)
	return b
}

func (b tab) open(path string) { b.Do(chromedp.Navigate(b.server + path)) }

func (b tab) signIn(as client.Client) {
	b.open("/auth/sign-in")
	b.Eval("document.querySelector('details').open = true")
	b.Press("#token [name=token]", as.Token+kb.Enter)
	b.Await("h1", "Needs attention")
}

func (b tab) follow(link string) { b.Press(link, kb.Enter) }

// count returns how many elements match.
func (b tab) count(selector string) int {
	return Must(strconv.Atoi(b.Eval(fmt.Sprintf("document.querySelectorAll(%q).length", selector))))(b.t)
}

func (b tab) lacks(selector string) {
	b.t.Helper()
	Eventually(b.t, "the page has no "+selector, func() bool {
		return b.Eval(fmt.Sprintf("document.querySelector(%q)", selector)) == "null"
	})
}

// shows waits until an element's whole text is a value.
func (b tab) shows(selector string, value any) {
	b.t.Helper()
	Eventually(b.t, fmt.Sprint(selector, " is ", value), func() bool {
		return b.Eval(fmt.Sprintf("document.querySelector(%q).innerText", selector)) == fmt.Sprint(value)
	})
}

// fits checks the page on a desktop and on a phone, in light and in dark.
func (b tab) fits(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		width  int64
		scheme string
	}{{1280, "light"}, {1280, "dark"}, {390, "light"}, {390, "dark"}} {
		b.Screen(screen.width, screen.scheme)
		got := b.Eval(
			"[document.documentElement.scrollWidth > innerWidth, document.querySelector('img[onerror]') != null]",
		)
		if got != "false,false" {
			b.t.Errorf("%s at %d pixels: too wide, markup obeyed: %s", name, screen.width, got)
		}
		if *screenshots != "" {
			file := fmt.Sprintf("%s-%d-%s.png", name, screen.width, screen.scheme)
			Check(b.t, os.WriteFile(filepath.Join(*screenshots, file), b.Picture(), 0o600))
		}
	}
}

// matches checks the count on a page against what the API lists.
func (b tab) matches(p *plane, want int, path, items, query string) {
	b.t.Helper()
	b.shows("#total", fmt.Sprint(want, " matches"))
	if got := p.listed(path, items, query); got != want {
		b.t.Errorf("%s?%s lists %d, and the console says %d", path, query, got, want)
	}
}

// inSight waits until an element is on the screen.
func (b tab) inSight(selector string) {
	b.t.Helper()
	const isVisible = "box => box.width > 0 && box.bottom > 0 && box.top < innerHeight && box.right <= innerWidth"
	Eventually(b.t, selector+" is on the screen", func() bool {
		return b.Eval(
			fmt.Sprintf("(%s)(document.querySelector(%q).getBoundingClientRect())", isVisible, selector),
		) == "true"
	})
}
