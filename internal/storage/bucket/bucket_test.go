package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hitherto-db/hitherto/internal/base/watchdog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pretend points the environment at a handler that stands for S3.
func pretend(t *testing.T, handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_ENDPOINT_URL_S3": "", "AWS_REGION": "us-east-1",
		"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "",
		"AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
}

func everyCall(t *testing.T, b *Bucket) map[string]func() error {
	return map[string]func() error{
		"put":    func() error { return put(t, b, "x", make([]byte, 16<<20)) },
		"get":    func() error { _, err := get(t, b, "x"); return err },
		"list":   func() error { _, err := list(t, b, "x"); return err },
		"remove": func() error { return b.Remove(t.Context(), "x") },
	}
}

func TestOpen(t *testing.T) {
	pretend(t, func(http.ResponseWriter, *http.Request) { t.Error("Open made a request") })
	for url, want := range map[string]string{
		"s3://logs": "s3://logs/x", "s3://logs/": "s3://logs/x", "s3://logs/a/b": "s3://logs/a/b/x",
		"s3://logs/a/": "s3://logs/a/x",
	} {
		if got := open(t, url).URL("x"); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
	for url, want := range map[string]string{
		"logs/a":                   "write it as s3://bucket/prefix",
		"s3://logs/a?region=x":     "write it as s3://bucket/prefix",
		"s3://127.0.0.1:9000/logs": "AWS_ENDPOINT_URL",
		"s3://key:hush/@logs/a":    "AWS_ACCESS_KEY_ID",
		"s3://logs/a?secret=hush":  "write it as s3://bucket/prefix",
		"s3:///a":                  "cannot be empty",
		"s3://logs//":              "no part of the prefix",
		"s3://logs/a/../b":         "no part of the prefix",
	} {
		_, err := Open(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
	t.Setenv("AWS_ENDPOINT_URL_S3", "key:hush@127.0.0.1:9000")
	_, err := Open(t.Context(), "s3://logs")
	if err == nil || !strings.Contains(err.Error(), "AWS_ENDPOINT_URL_S3") || strings.Contains(err.Error(), "hush") {
		t.Errorf("an endpoint without a scheme: %v", err)
	}
}

func TestStallsEndEveryCall(t *testing.T) {
	for _, inBody := range []bool{false, true} {
		var requests atomic.Int32
		thaw := make(chan struct{})
		pretend(t, func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			if inBody && r.Method != http.MethodPut {
				w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
				_, _ = io.WriteString(w, "<")
				w.(http.Flusher).Flush()
			}
			<-thaw
		})
		b := open(t, "s3://logs/a")
		b.transport.Patience = func(*http.Request) time.Duration { return 100 * time.Millisecond }
		for verb, call := range everyCall(t, b) {
			if err := call(); !errors.Is(err, watchdog.ErrSilent) {
				t.Errorf("%s, in the body %t: %v", verb, inBody, err)
			}
		}
		if n := requests.Load(); n > 4 {
			t.Errorf("%d requests: a stall was retried", n)
		}
		close(thaw)
	}
}

func TestSlowProgressIsNoStall(t *testing.T) {
	const patience = 300 * time.Millisecond
	pretend(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		for range 30 {
			_, _ = io.WriteString(w, "x")
			w.(http.Flusher).Flush()
			time.Sleep(patience / 10)
		}
	})
	b := open(t, "s3://logs/a")
	b.transport.Patience = func(*http.Request) time.Duration { return patience }
	content, err := b.Get(t.Context(), "x")
	check(t, err)
	time.Sleep(patience * 3 / 2) // nor is a slow caller
	_, err = io.Copy(io.Discard, content)
	check(t, errors.Join(err, content.Close()))
}

func TestPutIsSentAgainWhole(t *testing.T) {
	var requests atomic.Int32
	pretend(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) != "123456789" || r.URL.Path != "/logs/a/x" ||
			r.Header.Get("X-Amz-Checksum-Crc32c") != "4waSgw==" {
			t.Errorf("%s: %q with %v", r.URL, body, r.Header)
		}
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	b := open(t, "s3://logs/a")
	check(t, put(t, b, "x", []byte("123456789")))
	err := b.Put(t.Context(), "x", strings.NewReader("short"), 9)
	if err == nil || requests.Load() != 2 {
		t.Errorf("after %d requests, content that is too short: %v", requests.Load(), err)
	}
}

func TestBrokenDownloadGoesOnUnlessTheObjectHasChanged(t *testing.T) {
	const content = "what each connection breaks in"
	var etag atomic.Value
	pretend(t, func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		whole.Header().Set("ETag", etag.Swap(`"new"`).(string))
		http.ServeContent(whole, r, "", time.Now(), strings.NewReader(content))
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Next(4))
	})
	b := open(t, "s3://logs")
	etag.Store(`"old"`)
	if got, err := get(t, b, "x"); err == nil {
		t.Errorf("two objects gave %q", got)
	}
	got, err := get(t, b, "x")
	if err != nil || string(got) != content {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBusyS3IsAskedAgainAndAgain(t *testing.T) {
	var requests atomic.Int32
	pretend(t, func(w http.ResponseWriter, _ *http.Request) {
		if n := requests.Add(1); n <= 4 {
			w.WriteHeader([]int{http.StatusServiceUnavailable, http.StatusInternalServerError}[n%2])
			_, _ = io.WriteString(w, "<Error><Code>SlowDown</Code></Error>")
		}
	})
	check(t, put(t, open(t, "s3://logs/a"), "x", []byte("1")))
}

func TestRefusalSaysWhyThereAreNoKeys(t *testing.T) {
	pretend(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	err := put(t, open(t, "s3://logs/a"), "x", nil)
	if err == nil || strings.Contains(err.Error(), "no keys") {
		t.Errorf("with keys: %v", err)
	}
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY", "AWS_SECRET_KEY"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", t.TempDir()+"/mislaid")
	t.Setenv("AWS_CONFIG_FILE", t.TempDir()+"/mislaid")
	err = put(t, open(t, "s3://logs/a"), "x", nil)
	if err == nil || !strings.Contains(err.Error(), "no keys were found") || !strings.Contains(err.Error(), "mislaid") {
		t.Errorf("with none: %v", err)
	}
}

func TestBare404IsNoMissingKey(t *testing.T) {
	pretend(t, http.NotFound)
	for verb, call := range everyCall(t, open(t, "s3://logs/a")) {
		err := call()
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(err.Error(), verb+" s3://logs/a/x: ") {
			t.Errorf("%s: %v", verb, err)
		}
	}
}

func TestCancelledCallsFail(t *testing.T) {
	pretend(t, func(http.ResponseWriter, *http.Request) {})
	b := open(t, "s3://logs/a")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var last error
	for _, err := range b.List(ctx, "") {
		last = err
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("a cancelled listing ended with %v", last)
	}
	if err := b.Remove(ctx, "1"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled removal ended with %v", err)
	}
}
