package console_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

// patience is only for a test that fails: each wait ends as soon as its condition holds.
const patience = time.Minute

const escape = kb.Escape

var stopChromium = func() {}

// chromium starts the one browser that all tests share. As root, chromedp turns its sandbox off.
var chromium = sync.OnceValues(func() (context.Context, error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Env("TZ=UTC"),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, closeTab := chromedp.NewContext(allocator)
	stopChromium = func() {
		closeTab()
		stop()
	}
	return ctx, chromedp.Do(ctx)
})

func TestMain(m *testing.M) {
	enginetest.Use()
	disktest.TempInMemory()
	defer func() { stopChromium() }()
	m.Run()
}

// tab is a browser's, with a profile of its own. An exception in it, or a breach of the content policy, fails the test.
type tab struct {
	t                  testing.TB
	ctx                context.Context
	downloads          string
	complaintsExpected atomic.Bool
}

func browse(t testing.TB) *tab {
	if testing.Short() {
		t.Skip("it drives a browser")
	}
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	shared, err := chromium()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
		t.Skip("chromium is not on the PATH")
	} else if err != nil {
		t.Fatal(err)
	}
	ctx, closeTab := chromedp.NewContext(shared, chromedp.WithNewBrowserContext())
	b := &tab{t: t, ctx: ctx, downloads: t.TempDir()}
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	b.resize(1280, 900)
	_, err = chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior:         browser.SetDownloadBehaviorBehaviorAllow,
		BrowserContextID: chromedp.FromContext(ctx).BrowserContextID, DownloadPath: b.downloads,
	})
	b.must(err)
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			// The browser also logs each request that is refused, as many are meant to be.
			if err == nil && (m.IsException() || m.Type == "error" && m.Source != "network") &&
				!b.complaintsExpected.Load() {
				t.Errorf("the browser complains: %v", m)
			}
		}
	})
	return b
}

func (b *tab) expectComplaints() { b.complaintsExpected.Store(true) }

func (b *tab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// link returns the address of a page, given pairs of a parameter and its value.
func link(page string, params ...string) string {
	values := url.Values{}
	for i := 0; i < len(params); i += 2 {
		values.Set(params[i], params[i+1])
	}
	return "#/" + page + "?" + values.Encode()
}

// js writes a value as JavaScript.
func js[T string | []string](value T) string {
	text, _ := json.Marshal(value) // strings always can be
	return string(text)
}

// open loads the console anew, as following a link from elsewhere does.
func (b *tab) open(s *server, link string) {
	b.t.Helper()
	b.must(chromedp.Do(b.ctx, chromedp.Navigate("about:blank"), chromedp.Navigate(s.Server+"/"+link)))
}

// follow goes to a link in the console that is open.
func (b *tab) follow(link string) { b.do("location.hash = " + js(link)) }

func (b *tab) reload() { b.must(chromedp.Do(b.ctx, chromedp.Reload())) }

func (b *tab) resize(width, height int64) {
	b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(width, height)))
}

// evaluate gives an expression's value as JSON. It may use the functions all, texts and middle.
func (b *tab) evaluate(expression string) (string, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string](`(async () => {
		const all = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility());
		const texts = (selector) => all(selector).map((e) => e.textContent);
		const middle = (e) => e.getBoundingClientRect().x + e.getBoundingClientRect().width / 2;
		return JSON.stringify(await (`+expression+`) ?? null);
	})()`, chromedp.EvalAwaitPromise))
}

func (b *tab) do(expression string) {
	b.t.Helper()
	_, err := b.evaluate(expression)
	b.must(err)
}

// await returns once a condition holds.
func (b *tab) await(condition string) {
	b.t.Helper()
	deadline := time.Now().Add(patience)
	for tick := time.Tick(10 * time.Millisecond); ; <-tick {
		got, err := b.evaluate(condition)
		if got == "true" {
			return
		}
		if time.Now().After(deadline) {
			page, _ := b.evaluate("document.body.innerText.slice(0, 3000)") // it only adds to the message
			b.t.Fatalf("got %s, %v from\n%s\non the page\n%s", got, err, condition, page)
		}
	}
}

// see waits for an element that holds some text.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("texts(%s).some((text) => text.includes(%s))", js(selector), js(text)))
}

// want waits until the elements that a selector finds have just these texts.
func (b *tab) want(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("JSON.stringify(texts(%s)) === JSON.stringify(%s ?? []) || texts(%[1]s)",
		js(selector), js(texts)))
}

// click waits for an element that holds some text and that nothing covers.
// It aims and clicks in one step, in which the page cannot move.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`all(%s).filter((e) => e.textContent.includes(%s)).some((e) => {
		e.scrollIntoView({ block: 'center', inline: 'center' });
		const box = e.getBoundingClientRect();
		if (!e.contains(document.elementFromPoint(middle(e), box.y + box.height / 2))) return false;
		e.focus();
		e.click();
		return true;
	})`, js(selector), js(text)))
}

// write replaces what a field holds.
func (b *tab) write(selector, text string) {
	b.t.Helper()
	b.click(selector, "")
	b.do("document.activeElement.select()")
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	b.must(err)
}

func (b *tab) keys(keys string) { b.must(chromedp.Do(b.ctx, chromedp.KeyEvent(keys))) }

func (b *tab) controlEnter() {
	b.must(chromedp.Do(b.ctx, chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(chromedp.ModifierCtrl))))
}

func (b *tab) run(sql string) {
	b.t.Helper()
	b.write("textarea", sql)
	b.click("button", "Run")
}

// export returns the file that a button saves.
func (b *tab) export(format string) string {
	b.t.Helper()
	b.click("button", "Export "+format)
	deadline := time.Now().Add(patience)
	for tick := time.Tick(10 * time.Millisecond); time.Now().Before(deadline); <-tick {
		// A download gets its name, and stops being empty, once it is whole.
		// the pattern is well formed
		paths, _ := filepath.Glob(filepath.Join(b.downloads, "hitherto-*."+strings.ToLower(format)))
		if len(paths) > 0 {
			if content, _ := os.ReadFile(paths[0]); len(content) > 0 {
				b.must(os.Remove(paths[0]))
				return string(content)
			}
		}
	}
	b.t.Fatalf("no %s file was saved", format)
	return ""
}
