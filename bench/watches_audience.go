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
)

// push is a value as a client got it.
type push struct {
	seq     int64
	dollars float64
	arrived time.Time
}

// audience is a client for each basket, each on a connection of its own. It shares
// the machine with the server, so it picks two numbers out of an event and decodes no more.
type audience struct {
	baskets []*basket
	ctx     context.Context
	stop    context.CancelCauseFunc
	readers sync.WaitGroup
	pushes  atomic.Int64
}

var errLeft = errors.New("the clients have left")

func newAudience(ctx context.Context, baskets []*basket) *audience {
	a := &audience{baskets: baskets}
	a.ctx, a.stop = context.WithCancelCause(ctx)
	return a
}

// subscribe returns once each client has its first value.
func (a *audience) subscribe(h *server) error {
	var joining errgroup.Group
	joining.SetLimit(8)
	for _, b := range a.baskets {
		joining.Go(func() error { return a.join(h, b) })
	}
	return joining.Wait()
}

func (a *audience) join(h *server, b *basket) error {
	request, err := json.Marshal(b.watch())
	if err != nil {
		return err
	}
	body, err := h.request(a.ctx, http.MethodPost, "/v1/watch", bytes.NewReader(request))
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(body)
	if err := a.receive(lines, b); err != nil {
		return errors.Join(err, body.Close())
	}
	a.readers.Go(func() {
		var err error
		for err == nil {
			err = a.receive(lines, b)
		}
		a.stop(errors.Join(err, body.Close()))
	})
	return nil
}

// receive notes the next value.
func (a *audience) receive(lines *bufio.Scanner, b *basket) error {
	for lines.Scan() {
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		alive := string(data) == "{}"
		if alive || !isData {
			continue
		}
		arrived := time.Now()
		dollars, badValue := strconv.ParseFloat(between(data, `"rows":[[`, "]"), 64)
		seq, badSeq := strconv.ParseInt(between(data, `"seq":`, ","), 10, 64)
		if badValue != nil || badSeq != nil {
			return fmt.Errorf("a watch got %s", data)
		}
		b.pushes = append(b.pushes, push{seq, dollars, arrived})
		a.pushes.Add(1)
		return nil
	}
	return fmt.Errorf("a watch ended: %w", cmp.Or(lines.Err(), io.EOF))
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

// leave ends the watches, and returns the failure of any that ended before. The baskets can then be read.
func (a *audience) leave() error {
	a.stop(errLeft)
	a.readers.Wait()
	if err := context.Cause(a.ctx); !errors.Is(err, errLeft) {
		return err
	}
	return nil
}
