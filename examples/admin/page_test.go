package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tenantcache/tenantcache/internal/fixture"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) browser {
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("this test needs Chromium, on PATH or named by CHROMIUM: %v", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancelTimeout := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancelTimeout)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1200, 750))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	fixture.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// eval runs a script, with args put in as literals.
func (b browser) eval(script string, args ...any) string {
	b.t.Helper()
	for i, arg := range args {
		literal, err := json.Marshal(arg)
		fixture.Must(b.t, err)
		args[i] = literal
	}
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(script, args...)+")"))
	fixture.Must(b.t, err)
	return text
}

// shows reports whether the first match of selector has want in its text.
func (b browser) shows(selector, want string) bool {
	b.t.Helper()
	return b.eval(`document.querySelector(%s)?.textContent.includes(%s)`, selector, want) == "true"
}

func (b browser) await(what string, cond func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !cond(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain for %s; the page:\n%s", what, b.eval("document.body.innerText"))
		}
	}
}

func (b browser) see(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%q in %s", want, selector), func() bool { return b.shows(selector, want) })
}

func (b browser) seeOnAllNodes(selector, want string) {
	b.t.Helper()
	for i := range 3 {
		b.see(fmt.Sprintf("#node%d %s", i+1, selector), want)
	}
}

func (b browser) click(selector, label string) {
	b.t.Helper()
	b.await("the button "+label, func() bool {
		return b.eval(`(b => b?.textContent.includes(%s) && (b.click(), true))(document.querySelector(%s))`, label, selector+":enabled") == "true"
	})
}

func (b browser) choose(selector, value string) {
	b.t.Helper()
	b.eval(`Object.assign(document.querySelector(%s), {value: %s}).dispatchEvent(new Event("change"))`, selector, value)
}

func (b browser) say(text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS("#text"), text+"\r"))
	b.see("#messages", text)
}

// With SCREENSHOT set to a path, this test also takes the README's picture.
func TestPage(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	d := startDemo(t, nil, 5*time.Second)
	const markup = `<img src=x onerror="document.title='hit'">&amp;`
	for _, query := range []string{
		`UPDATE tenants SET name = ? WHERE id = 'nord'`,
		`UPDATE users SET name = ? WHERE tenant = 'nord'`,
		`UPDATE roles SET name = ? WHERE tenant = 'nord'`,
		`UPDATE menus SET section = ?1, item = ?1 WHERE tenant = 'nord'`,
	} {
		_, err := d.store.db.ExecContext(t.Context(), query, markup)
		fixture.Must(t, err)
	}
	const withSystem, withoutSystem, admin = "PayrollSystem", "PayrollWork", "#roles [value=admin]"

	b.do(chromedp.Navigate(d.url))
	b.seeOnAllNodes(".menus", withSystem)
	b.seeOnAllNodes(".source", "memory")
	b.seeOnAllNodes(".took", "s")
	b.seeOnAllNodes(".rate", "%")

	b.click(admin, "Revoke")
	b.see("#outcome.done", "Revoked Administrator")
	b.seeOnAllNodes(".menus", withoutSystem)
	b.click(admin, "Grant")
	b.seeOnAllNodes(".menus", withSystem)
	b.say("Who changed my roles?")
	b.see("#online", "Alice")

	// Until its lease ends, node 3 serves the old menus and the call has not
	// returned. A busy machine may miss that moment, and gets further tries.
	midway := func() bool {
		return b.shows("#node1 .menus", withoutSystem) && b.shows("#node3 .menus", withSystem) &&
			b.shows("#node3 .state", "cut off, lease running") && b.shows("#outcome.waiting", "node 3")
	}
	for try, seen := 1, false; ; try++ {
		b.seeOnAllNodes(".source", "memory")
		b.click("#experiment", "Cut off")
		b.await("the revocation", func() bool { seen = midway(); return seen || b.shows("#outcome.done", "Revoked") })
		if seen {
			break
		} else if try == 3 {
			t.Fatal("the page never showed the revocation waiting for node 3")
		}
		b.click("#node3 .link", "Reconnect")
		b.click(admin, "Grant")
		b.seeOnAllNodes(".menus", withSystem)
	}
	if path := os.Getenv("SCREENSHOT"); path != "" {
		b.seeOnAllNodes(".source", "memory")
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		fixture.Must(t, err)
		fixture.Must(t, os.WriteFile(path, png, 0o644))
	}
	b.see("#outcome.done", "Revoked Administrator")
	b.see("#node3 .menus", withoutSystem)
	b.see("#node3 .source", "database")
	b.see("#node3 .state", "cut off, lease ended")
	b.click("#node3 .link", "Reconnect")
	b.see("#node3 .state", "holds a lease")

	b.choose("#tenant", "globex")
	b.seeOnAllNodes(".menus", "Experiments")
	b.see("#everyone", "across all tenants")
	b.choose("#user", "101")
	b.seeOnAllNodes(".menus", "System")

	b.choose("#tenant", "nord")
	b.say(markup)
	b.click(admin, "Grant")
	for _, selector := range []string{"#tenant", "#user", "#roles", "#outcome", "#node1 dt", "#node1 dd", "#online", "#messages .name"} {
		b.see(selector, markup)
	}
	if got := b.eval(`[document.images.length, document.title]`); got != "0,tenantcache demo" {
		t.Errorf("a name became markup: %s", got)
	}
	if got := b.eval(`performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(%s))`, d.url); got != "" {
		t.Errorf("the page fetched %s", got)
	}
}
