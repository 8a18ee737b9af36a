package peer

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Browser is a tab of headless Chromium. A script error or a breach of a page's security policy fails the test.
type Browser struct {
	t   testing.TB
	ctx context.Context
}

// StartBrowser runs a browser until the test ends. It can reach only loopback.
func StartBrowser(t testing.TB) Browser {
	Require(t, "chromium")
	options := append(
		chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"),
		chromedp.DisableGPU,
		chromedp.WindowSize(1280, 800),
		chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Env("TZ=Asia/Tokyo"),
	)
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	Check(t, chromedp.Listen(ctx, func(event any) {
		if thrown, ok := event.(*runtime.EventExceptionThrown); ok {
			t.Error(thrown.ExceptionDetails)
		}
		if logged, ok := event.(*log.EventEntryAdded); ok && logged.Entry.Source == "security" {
			t.Error(logged.Entry.Text)
		}
	}))
	b := Browser{t, ctx}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the browser shows %.2000s", b.Eval("location + ' ' + document.body.innerText"))
		}
	})
	return b
}

// Do runs actions in turn.
func (b Browser) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 90*time.Second)
	defer cancel()
	Check(b.t, chromedp.Do(ctx, actions...))
}

// Eval returns an expression's value as text, or "" while the page is being replaced.
func (b Browser) Eval(expression string) (value string) {
	value, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

// Await waits until the loaded page shows a text in an element.
func (b Browser) Await(selector, text string) {
	b.t.Helper()
	Eventually(b.t, selector+" shows "+text, func() bool {
		return strings.Contains(
			b.Eval(fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q).innerText", selector)),
			text,
		)
	})
}

// Press works a control by keyboard: a key, or text to type.
func (b Browser) Press(selector, keys string) {
	b.t.Helper()
	Eventually(b.t, selector+" has the focus", func() bool {
		const focus = "e => (e.focus(), document.readyState == 'complete' && document.activeElement == e)"
		return b.Eval(fmt.Sprintf("(%s)(document.querySelector(%q))", focus, selector)) == "true"
	})
	b.Do(chromedp.KeyEvent(keys))
}

// Screen sets the window's width, and the colour scheme: light or dark.
func (b Browser) Screen(width int64, scheme string) {
	b.Do(chromedp.EmulateViewport(width, 800))
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))(b.t)
}

// TakeCookies gives the browser a visitor's cookies for a site in one step, as if that were another of its tabs.
func (b Browser) TakeCookies(v Visitor, site string) {
	for _, cookie := range v.Jar.Cookies(Must(url.Parse(site))(b.t)) {
		set := network.SetCookieParams{Name: cookie.Name, Value: cookie.Value, URL: site}
		Must(chromedp.Call(b.ctx, network.SetCookie, set))(b.t)
	}
}

// Picture returns the whole page as a PNG.
func (b Browser) Picture() []byte {
	return Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
}
