package cli

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/demo"
)

func TestDemoGoesOnBehindTheConsole(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it runs the whole demo")
	}
	ctx, stop := context.WithTimeout(t.Context(), 5*time.Minute)
	defer stop()
	said, out := io.Pipe()
	dir, ended := t.TempDir(), make(chan error, 1)
	go func() {
		err := runDemo(ctx, dir, anyLocalPort, demo.Options{Out: out, KeepRunning: true})
		out.CloseWithError(err)
		ended <- err
	}()
	story := &output{t: t, from: said}
	story.until("Open the console at ")
	c := &client.Client{Server: story.until(", or try")}

	status, err := c.Status(ctx)
	if err != nil || status.Sources["expected"] != 1 || len(status.Goals) == 0 || status.Goals[0].Name != "disk_usage" {
		t.Fatalf("got %+v, %v", status, err)
	}
	views, err := c.Views(ctx)
	if err != nil || len(views) == 0 || !strings.Contains(views[0].SQL, "watts") {
		t.Fatalf("got %+v, %v", views, err)
	}
	// The power goes on changing, and relays come to serve it.
	watcher, err := c.Watch(ctx, client.Watch{SQL: views[0].SQL})
	for values, relayed := 0, false; err == nil && (values < 3 || !relayed); {
		var e client.Event
		var plan client.Explanation
		e, err = watcher.Next()
		if err == nil && e.Kind == client.EventValue {
			plan, err = c.ExplainWatch(ctx, client.Query{SQL: views[0].SQL}, views[0].Tolerance)
			values, relayed = values+1, err == nil && plan.Watch.Route == client.RouteRelayed
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	watcher.Close()
	stop()
	if err := <-ended; err != nil {
		t.Errorf("it ended with %v", err)
	}
}

func TestDemoCanBeLeftInTheMiddle(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	said, out := io.Pipe()
	dir, ended := t.TempDir(), make(chan error, 1)
	go func() {
		err := runDemo(ctx, dir, anyLocalPort, demo.Options{Out: out})
		out.CloseWithError(err)
		ended <- err
	}()
	(&output{t: t, from: said}).until("1. Can this number")
	stop()
	_, err := io.Copy(io.Discard, said)
	if err != nil || <-ended != nil {
		t.Errorf("it ended with %v", err)
	}
}
