package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// script answers each request with the next of its streams, and refuses when it has none.
type script chan io.ReadCloser

func (s script) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case body := <-s:
		return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
	default:
		refusal := strings.NewReader(`{"error":{"code":"not_found","message":"no table"}}`)
		return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(refusal), Request: r}, nil
	}
}

func (s script) stream() *io.PipeWriter {
	r, w := io.Pipe()
	s <- r
	return w
}

func TestWatchOutlivesItsStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := make(script, 1)
		c := &client.Client{HTTP: &http.Client{Transport: server}}
		_, err := c.Watch(t.Context(), client.Watch{})
		refused, ok := errors.AsType[*client.Error](err)
		if !ok || refused.Status != http.StatusNotFound {
			t.Fatalf("the first refusal gave %v", err)
		}
		stream := server.stream()
		w, err := c.Watch(t.Context(), client.Watch{})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		send := func(name, data string) {
			_, _ = fmt.Fprintf(stream, ": comment\nevent: %s\ndata: %s\n\n", name, data)
			synctest.Wait()
		}
		expect := func(want string) {
			t.Helper()
			e, err := w.Next()
			got := string(e.Kind) + " " + e.Reason
			if e.Value != nil {
				got += fmt.Sprint(e.Value.Seq)
			}
			if err != nil || got != want {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
		send("value", `{"seq":1}`)
		send("degraded", `{"reason":"passing"}`)
		send("value", `{"seq":2}`)
		send("alive", `{}`)
		send("novelty", `{}`)
		expect("value 2")
		send("alive", `{}`)
		expect("alive ")
		send("value", `{"seq":3}`)
		send("degraded", `{"reason":"busy"}`)
		expect("value 3")
		expect("degraded busy")
		send("alive", `{}`)
		expect("degraded lost the server: it has fallen silent for 7s")
		expect("degraded lost the server: no table")
		stream = server.stream()
		send("value", `{"seq":4}`)
		expect("value 4")
		_ = stream.Close()
		expect("degraded lost the server: the connection was closed")
		w.Close()
		if _, err := w.Next(); err == nil {
			t.Error("a closed watch gave an event")
		}
	})
}

func TestViewJSON(t *testing.T) {
	for text, want := range map[string]client.View{
		`{"name":"a","sql":"q","tolerance":80,"max_delay":"0s"}`: {
			Name: "a", SQL: "q", Tolerance: client.Tolerance{Amount: 80},
		},
		`{"name":"","sql":"","tolerance":"0.5%","max_delay":"1m0s"}`: {
			Tolerance: client.Tolerance{Amount: 0.5, Percent: true}, MaxDelay: time.Minute,
		},
	} {
		var got client.View
		err := json.Unmarshal([]byte(text), &got)
		if err != nil || got != want {
			t.Errorf("%s gave %+v, %v", text, got, err)
		}
		back, err := json.Marshal(want)
		if err != nil || string(back) != text {
			t.Errorf("%+v gave %s, %v", want, back, err)
		}
	}
	for _, bad := range []string{`-1`, `"-1%"`, `"NaN"`, `"inf"`, `"%"`, `""`, `"much"`, `true`, `[1]`, `1e999`} {
		if err := json.Unmarshal([]byte(bad), new(client.Tolerance)); err == nil {
			t.Errorf("%s passed for a tolerance", bad)
		}
	}
}

func TestPlanDoesNotTakeAValueBack(t *testing.T) {
	for name, c := range map[string]struct{ next, want string }{
		"the relay catches up":         {`{"seq":17,"readings":[{"part":0,"value":22,"bound":1}]}`, "22"},
		"the reading was the real one": {`{"seq":16}`, "11"},
	} {
		synctest.Test(t, func(t *testing.T) {
			nodes := make(script, 2)
			server, relay := nodes.stream(), nodes.stream()
			w, err := (&client.Client{HTTP: &http.Client{Transport: nodes}}).Watch(t.Context(), client.Watch{})
			if err != nil {
				t.Fatal(err)
			}
			defer w.Close()
			defer relay.Close() //nolint:errcheck // a pipe has no errors
			send := func(to io.Writer, name, data string) {
				_, _ = fmt.Fprintf(to, "event: %s\ndata: %s\n\n", name, data)
				synctest.Wait()
			}
			expect := func(want string) {
				t.Helper()
				e, err := w.Next()
				if err != nil || e.Value == nil || string(e.Value.Rows[0][0]) != want {
					t.Fatalf("%s: got %+v, %+v, %v; want %s", name, e, e.Value, err, want)
				}
			}
			const value = `{"rows":[[21]],"bound":1,"seq":17}`
			send(server, "value", value)
			send(server, "plan", `{"value":`+value+`,"feeds":[{"from":{"id":1},"parts":[{"Bound":1}]}],
data: "cells":[{"scale":-1,"parts":[{}],"combine":{"Polynomial":[{"Coefficient":1,"Factors":[0]}]}}]}`)
			send(relay, "update", `{"seq":16,"readings":[{"part":0,"value":11,"bound":1}]}`)
			expect("21")
			send(relay, "update", c.next)
			expect(c.want)
		})
	}
}
