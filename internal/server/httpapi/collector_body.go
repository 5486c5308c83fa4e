package httpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

const (
	// unmeasuredBytes is what is unpacked of a body before its size is known: all of most, in a buffer of 2 MiB.
	unmeasuredBytes = 2<<20 - 1
	// Buffers start at the first size, and are kept for other requests up to the second.
	firstBufferBytes, maxPooledBytes = 32 << 10, 8 << 20
	// A block of snappy cannot unpack to more than so many times its size.
	maxSnappyRatio = 22
)

// heldBody is a request's unpacked body, held whole so that its upload can be made again. Release it.
type heldBody struct {
	bytes    []byte
	db       *db.DB
	share    db.Share
	priority pace.Priority
	// vacate is nil until it has room to be decoded.
	vacate func()
}

var (
	bodyBuffers = sync.Pool{New: func() any { return new([]byte) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

func (b *heldBody) release() {
	if b.vacate != nil {
		b.vacate()
	}
	if b.share.Release(); cap(b.bytes) <= maxPooledBytes {
		bodyBuffers.Put(new(b.bytes[:0]))
	}
}

func (a *api) newBody(p pace.Priority) *heldBody {
	return &heldBody{bytes: *bodyBuffers.Get().(*[]byte), db: a.db, share: a.db.NewShare(p), priority: p}
}

// readBody takes one with no Content-Encoding for a block of snappy if it is told so, and else by its first bytes.
func (a *api) readBody(r *http.Request, p pace.Priority, isSnappy bool) (*heldBody, error) {
	sent := a.newBody(p)
	err := sent.check(r.ContentLength)
	if err == nil {
		err = sent.readFrom(cancellableBody{r.Body, r.Context()})
	}
	if err != nil {
		sent.release()
		if cause := context.Cause(r.Context()); errors.Is(cause, db.ErrRevoked) {
			return nil, cause
		}
		return nil, blame(err, "reading the body")
	}
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	switch {
	case encoding != "":
	case isSnappy:
		encoding = "snappy"
	case bytes.HasPrefix(sent.bytes, []byte("\x1f\x8b")):
		encoding = "gzip"
	case bytes.HasPrefix(sent.bytes, []byte("\x28\xb5\x2f\xfd")):
		encoding = "zstd"
	}
	body := sent
	if encoding == "" || encoding == "identity" || len(sent.bytes) == 0 {
		err = body.resize(r.Context(), len(body.bytes))
	} else {
		body = a.newBody(p)
		err = body.unpack(r.Context(), encoding, sent.bytes)
		sent.release()
	}
	if err != nil {
		body.release()
		return nil, blame(err, "the body is not whole and sound "+encoding)
	}
	return body, nil
}

// blame makes the sender's fault of an error that is no refusal yet.
func blame(err error, what string) error {
	if refusal.CodeOf(err) == refusal.Internal {
		return badRequest("%s: %w", what, err)
	}
	return err
}

// unpack fills it once there is room. A large body is first only measured, so that a bomb takes little memory.
func (b *heldBody) unpack(ctx context.Context, encoding string, packed []byte) error {
	if encoding == "snappy" {
		return b.unpackSnappy(ctx, packed)
	}
	var rest int64
	err := decompress(encoding, packed, func(r io.Reader) (err error) {
		if err = b.readFrom(io.LimitReader(r, unmeasuredBytes)); err == nil {
			rest, err = io.Copy(io.Discard, io.LimitReader(r, db.MaxBodyBytes))
		}
		return err
	})
	if err != nil {
		return err
	}
	err = b.resize(ctx, len(b.bytes)+int(rest))
	if err != nil || rest == 0 {
		return err
	}
	return decompress(encoding, packed, func(r io.Reader) error {
		_, err := io.ReadFull(r, b.bytes)
		return err
	})
}

func decompress(encoding string, packed []byte, read func(io.Reader) error) error {
	switch encoding {
	case "gzip", "x-gzip":
		r := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(r)
		if err := r.Reset(bytes.NewReader(packed)); err != nil {
			return err
		}
		return read(r)
	case "deflate":
		r, err := zlib.NewReader(bytes.NewReader(packed))
		if err != nil {
			return err
		}
		return read(r)
	case "zstd":
		// HTTP allows it no larger window.
		r, err := zstd.NewReader(bytes.NewReader(packed),
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		if err != nil {
			return err
		}
		defer r.Close()
		return read(r)
	}
	return badRequest("Content-Encoding %s is not gzip, deflate, snappy or zstd", refusal.Excerpt(encoding))
}

func (b *heldBody) unpackSnappy(ctx context.Context, packed []byte) error {
	size, err := snappy.DecodedLen(packed)
	if err != nil {
		return err
	}
	if size <= db.MaxBodyBytes && size > maxSnappyRatio*len(packed) {
		return io.ErrUnexpectedEOF
	}
	if err := b.resize(ctx, size); err != nil {
		return err
	}
	_, err = snappy.Decode(b.bytes, packed)
	return err
}

// readFrom takes memory only as bytes come, so that a size which is merely claimed costs nothing.
func (b *heldBody) readFrom(r io.Reader) error {
	for {
		if err := b.check(int64(len(b.bytes))); err != nil {
			return err
		}
		room := max(2*len(b.bytes), firstBufferBytes)
		if room >= db.MaxBodyBytes {
			room = db.MaxBodyBytes + 1
		}
		// The buffers that it has outgrown come to as much again, until they are collected.
		if err := b.share.Grow(2 * int64(room)); err != nil {
			return err
		}
		for b.reserve(room); len(b.bytes) < room; {
			n, err := r.Read(b.bytes[len(b.bytes):room])
			if b.bytes = b.bytes[:len(b.bytes)+n]; err == io.EOF { // a wrapped EOF is a cut body
				return nil
			} else if err != nil {
				return err
			}
		}
	}
}

// resize gives it its final size, once it has room to be decoded.
func (b *heldBody) resize(ctx context.Context, size int) (err error) {
	if err := b.check(int64(size)); err != nil {
		return err
	}
	if b.vacate, err = b.db.AwaitRoom(ctx, b.priority, int64(size)); err != nil {
		return err
	}
	if err := b.share.Grow(int64(size)); err != nil {
		return err
	}
	b.reserve(size)
	b.bytes = b.bytes[:size]
	return nil
}

func (b *heldBody) reserve(room int) {
	if room > cap(b.bytes) {
		b.bytes = append(make([]byte, 0, room), b.bytes...)
	}
}

func (b *heldBody) check(size int64) error {
	if size > db.MaxBodyBytes {
		return refusal.Errorf(refusal.TooLarge, "a request holds at most %d MiB once unpacked; send smaller batches",
			db.MaxBodyBytes>>20)
	}
	return b.db.CheckUploadSize(size)
}
