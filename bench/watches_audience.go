package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

// push is a value as a client got it.
type push struct {
	seq     int64
	dollars float64
	arrived time.Time
}

// viewer is a client of a watch. It shares the machine with the server, so it decodes only what it needs of an event.
type viewer interface {
	watch() client.Watch
	receive(data []byte) error
}

// audience is some of those, each on a connection of its own.
type audience struct {
	viewers []viewer
	ctx     context.Context
	stop    context.CancelCauseFunc
	readers sync.WaitGroup
	pushes  atomic.Int64
}

var errLeft = errors.New("the clients have left")

func newAudience[V viewer](ctx context.Context, viewers []V) *audience {
	a := &audience{}
	for _, v := range viewers {
		a.viewers = append(a.viewers, v)
	}
	a.ctx, a.stop = context.WithCancelCause(ctx)
	return a
}

// subscribe returns once each client has its first value.
func (a *audience) subscribe(h *server) error {
	var joining errgroup.Group
	joining.SetLimit(8)
	for _, v := range a.viewers {
		joining.Go(func() error { return a.join(h, v) })
	}
	return joining.Wait()
}

func (a *audience) join(h *server, v viewer) error {
	request, err := json.Marshal(v.watch())
	if err != nil {
		return err
	}
	body, err := h.request(a.ctx, http.MethodPost, "/v1/watch", bytes.NewReader(request))
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(body)
	if err := a.receive(lines, v); err != nil {
		return errors.Join(err, body.Close())
	}
	a.readers.Go(func() {
		var err error
		for err == nil {
			err = a.receive(lines, v)
		}
		a.stop(errors.Join(err, body.Close()))
	})
	return nil
}

// receive passes on the next event that is more than a sign of life.
func (a *audience) receive(lines *bufio.Scanner, v viewer) error {
	for lines.Scan() {
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		alive := string(data) == "{}"
		if alive || !isData {
			continue
		}
		a.pushes.Add(1)
		return v.receive(data)
	}
	return fmt.Errorf("a watch ended: %w", cmp.Or(lines.Err(), io.EOF))
}

func (b *basket) receive(data []byte) error {
	arrived := time.Now()
	dollars, badValue := strconv.ParseFloat(between(data, `"rows":[[`, "]"), 64)
	seq, badSeq := strconv.ParseInt(between(data, `"seq":`, ","), 10, 64)
	if badValue != nil || badSeq != nil {
		return fmt.Errorf("a watch got %s", data)
	}
	b.pushes = append(b.pushes, push{seq, dollars, arrived})
	return nil
}

func between(text []byte, before, after string) string {
	_, text, _ = bytes.Cut(text, []byte(before))
	text, _, _ = bytes.Cut(text, []byte(after))
	return string(text)
}

// waitForQuiet gives the last pushes time to arrive.
func (a *audience) waitForQuiet() {
	for seen := int64(-1); seen != a.pushes.Load(); time.Sleep(500 * time.Millisecond) {
		seen = a.pushes.Load()
	}
}

// leave ends the watches, and returns the failure of any that ended before. The viewers can then be read.
func (a *audience) leave() error {
	a.stop(errLeft)
	a.readers.Wait()
	if err := context.Cause(a.ctx); !errors.Is(err, errLeft) {
		return err
	}
	return nil
}
