// Package bucket keeps whole objects under a prefix of an S3 bucket.
//
// A call retries what may pass, for longer if S3 says that it is busy.
// It fails once S3 has made no progress for ten seconds.
package bucket

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/base/watchdog"
)

const (
	// An S3 that answers SlowDown or an internal error gets busyAttempts, over five to ten seconds.
	attempts, busyAttempts = 3, 10
	pageSize               = 1000 // the most keys that S3 lists at once
)

// Bucket is safe for concurrent use. Its names are relative to its prefix.
type Bucket struct {
	s3        *minio.Core
	transport *watchdog.Transport
	name      string
	prefix    string // empty, or ends in a slash
	keys      keySources
	partBytes int64
}

// URL returns s3://bucket/prefix/name.
func (b *Bucket) URL(name string) string { return "s3://" + b.name + "/" + b.prefix + name }

// Close closes the idle connections.
func (b *Bucket) Close() { b.transport.CloseIdleConnections() }

// Put stores an object, which is there whole or not at all. After an error it may be either.
// The content is read twice, and not after Put returns.
func (b *Bucket) Put(ctx context.Context, name string, content io.ReaderAt, size int64) error {
	if size > b.partBytes {
		return b.failed("put", name, b.putParts(ctx, b.prefix+name, content, size))
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.CopyN(sum, io.NewSectionReader(content, 0, size), size); err != nil {
		return b.failed("put", name, fmt.Errorf("read %d bytes of content: %w", size, err))
	}
	options := minio.PutObjectOptions{
		DisableContentSha256: true,
		UserMetadata: map[string]string{
			minio.ChecksumCRC32C.Key(): base64.StdEncoding.EncodeToString(sum.Sum(nil)),
		},
	}
	return b.failed("put", name, b.persist(ctx, func() error {
		body := &loan{reader: io.NewSectionReader(content, 0, size)}
		defer body.end()
		_, err := b.s3.PutObject(ctx, b.name, b.prefix+name, body, size, "", "", options)
		return err
	}))
}

// List yields the names that begin with prefix. An error is the last thing it yields.
func (b *Bucket) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for after := ""; ; {
			var keys []string
			err := b.persist(ctx, func() (err error) {
				keys, err = b.page(ctx, b.prefix+prefix, after)
				return err
			})
			if err != nil {
				yield("", b.failed("list", prefix, err))
				return
			}
			for _, after = range keys {
				if !yield(strings.TrimPrefix(after, b.prefix), nil) {
					return
				}
			}
			if len(keys) < pageSize {
				return
			}
		}
	}
}

// page goes on from a key, since the continuation tokens of SeaweedFS 4.09 drop and repeat keys.
func (b *Bucket) page(ctx context.Context, prefix, after string) (keys []string, err error) {
	options := minio.ListObjectsOptions{
		Prefix: prefix, StartAfter: after, MaxKeys: pageSize, Recursive: true, FetchOwner: new(false),
	}
	for object := range b.s3.ListObjectsIter(ctx, b.name, options) {
		if object.Err != nil {
			return nil, object.Err
		}
		if keys = append(keys, object.Key); len(keys) == pageSize {
			break
		}
	}
	return keys, ctx.Err() // the library ends a cancelled listing as if it were complete
}

// Remove deletes objects, a thousand to a request. A missing one is no error.
func (b *Bucket) Remove(ctx context.Context, names ...string) error {
	objects := func(yield func(minio.ObjectInfo) bool) {
		for _, name := range names {
			if !yield(minio.ObjectInfo{Key: b.prefix + name}) {
				return
			}
		}
	}
	var culprit string
	err := b.persist(ctx, func() error {
		results, err := b.s3.RemoveObjectsWithIter(ctx, b.name, objects, minio.RemoveObjectsOptions{})
		if err != nil {
			return err
		}
		for result := range results {
			if result.Err != nil && minio.ToErrorResponse(result.Err).Code != minio.NoSuchKey {
				culprit = strings.TrimPrefix(result.ObjectName, b.prefix)
				return result.Err
			}
		}
		return ctx.Err() // as in page
	})
	return b.failed("remove", culprit, err)
}

func (b *Bucket) failed(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	if why := b.unsigned(err); why != "" {
		err = fmt.Errorf("%w; no keys were found (%s)", err, why)
	}
	return fmt.Errorf("%s %s: %w", verb, b.URL(name), err)
}

// persist replaces the library's retries, which would wait out a stall again, and rewind a body that is being sent.
func (b *Bucket) persist(ctx context.Context, attempt func() error) error {
	backoff := retry.Backoff{Limit: 2 * time.Second}
	for n := 1; ; n++ {
		err, limit := attempt(), attempts
		if minio.ToErrorResponse(err).Code != "" && mayPass(err) {
			limit = busyAttempts
		}
		// The machine's role may only have failed to renew its keys.
		passes := mayPass(err) || b.unsigned(err) != ""
		if err == nil || n >= limit || !passes || backoff.Wait(ctx, 0) != nil {
			return err
		}
	}
}

// unsigned says why there are no keys, if S3 has refused a request for that.
func (b *Bucket) unsigned(err error) string {
	if minio.ToErrorResponse(err).StatusCode != http.StatusForbidden {
		return ""
	}
	return b.keys.lacking()
}

func mayPass(err error) bool {
	refusal := minio.ToErrorResponse(err)
	busy := refusal.StatusCode == http.StatusTooManyRequests || refusal.Code == "RequestTimeout"
	final := refusal.StatusCode/100 == 4 && !busy || refusal.StatusCode/100 == 3
	return !final && !errors.Is(err, watchdog.ErrSilent)
}

// loan lends a reader to net/http, which may go on reading after a request has failed.
type loan struct {
	mu     sync.Mutex
	reader io.Reader // nil once ended
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reader == nil {
		return 0, fs.ErrClosed
	}
	return l.reader.Read(p)
}

func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reader = nil
}
