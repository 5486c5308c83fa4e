package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *Bucket {
	t.Helper()
	b, err := Open(t.Context(), url)
	check(t, err)
	t.Cleanup(b.Close)
	return b
}

func put(t *testing.T, b *Bucket, name string, content []byte) error {
	return b.Put(t.Context(), name, bytes.NewReader(content), int64(len(content)))
}

func get(t *testing.T, b *Bucket, name string) ([]byte, error) {
	content, err := b.Get(t.Context(), name)
	if err != nil {
		return nil, err
	}
	read, err := io.ReadAll(content)
	return read, errors.Join(err, content.Close())
}

func list(t *testing.T, b *Bucket, prefix string) (names []string, _ error) {
	for name, err := range b.List(t.Context(), prefix) {
		if err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(content)
	return content
}

func TestClusterBackends(t *testing.T) {
	backends := clustertest.For(t)
	catalogURL, storeURL, err := backends.NewCluster(t.Context())
	check(t, err)
	b := open(t, storeURL)

	t.Run("a large object goes in parts", func(t *testing.T) {
		large, content := open(t, storeURL), noise(11<<20)
		large.partBytes = 5 << 20
		check(t, put(t, large, "parts", content))
		got, err := get(t, b, "parts")
		check(t, errors.Join(err, b.Remove(t.Context(), "parts")))
		if !bytes.Equal(got, content) {
			t.Errorf("%d other bytes came back", len(got))
		}
		err = large.Put(t.Context(), "parts", bytes.NewReader(content), 12<<20)
		_, missing := get(t, b, "parts")
		if err == nil || !errors.Is(missing, fs.ErrNotExist) {
			t.Errorf("content that is too short gives %v, and then %v", err, missing)
		}
	})

	t.Run("objects come back as they were put", func(t *testing.T) {
		for name, size := range map[string]int{"empty": 0, "a b+c%é/d": 100, "large": 20<<20 + 1} {
			check(t, put(t, b, name, noise(size)))
			got, err := get(t, b, name)
			if err != nil || !bytes.Equal(got, noise(size)) {
				t.Errorf("%s: %d bytes of %d, %v", name, len(got), size, err)
			}
			listed, err := list(t, b, name[:3])
			if err != nil || !slices.Equal(listed, []string{name}) {
				t.Errorf("%s: listed %q, %v", name, listed, err)
			}
		}
	})

	t.Run("only a missing key does not exist", func(t *testing.T) {
		if _, err := get(t, b, "missing"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing key: %v", err)
		}
		_, err := get(t, open(t, "s3://missing/prefix"), "empty")
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing bucket: %v", err)
		}
		t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
		_, err = get(t, open(t, storeURL), "missing")
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a wrong secret: %v", err)
		}
	})

	t.Run("more than a page is listed and removed", func(t *testing.T) {
		b, neighbor := open(t, storeURL+"/many"), open(t, storeURL+"/many2")
		check(t, put(t, neighbor, "0/0", nil))
		var names []string
		var puts errgroup.Group
		puts.SetLimit(8)
		for i := range 1010 {
			name := fmt.Sprintf("%d/%04d", i/400, i)
			names = append(names, name)
			puts.Go(func() error { return put(t, b, name, nil) })
		}
		check(t, puts.Wait())
		got, err := list(t, b, "")
		if err != nil || !slices.Equal(got, names) {
			t.Errorf("listed %d of %d, %v", len(got), len(names), err)
		}
		check(t, b.Remove(t.Context()))
		check(t, b.Remove(t.Context(), append([]string{"missing"}, names[1:]...)...))
		left, err := list(t, b, "")
		if err != nil || !slices.Equal(left, names[:1]) {
			t.Errorf("left %q, %v", left, err)
		}
	})

	t.Run("S3 keeps what it acknowledged before a kill", func(t *testing.T) {
		const objects = 20
		for i := range objects {
			check(t, put(t, b, fmt.Sprint("last/", i), noise(i*i*i*1000+i)))
		}
		check(t, backends.KillS3())
		_, err := get(t, b, "last/0")
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("while it is down: %v", err)
		}
		check(t, backends.StartS3(t.Context()))
		for i := range objects {
			got, err := get(t, b, fmt.Sprint("last/", i))
			if err != nil || !bytes.Equal(got, noise(i*i*i*1000+i)) {
				t.Errorf("object %d: %d bytes, %v", i, len(got), err)
			}
		}
	})

	t.Run("so does PostgreSQL", func(t *testing.T) {
		exec := func(sql string) error {
			conn, err := pgx.Connect(t.Context(), catalogURL)
			if err != nil {
				return err
			}
			_, err = conn.Exec(t.Context(), sql)
			return errors.Join(err, conn.Close(t.Context()))
		}
		check(t, exec("CREATE TABLE kept ()"))
		check(t, backends.KillPostgres())
		if exec("SELECT") == nil {
			t.Error("it still answers")
		}
		check(t, backends.StartPostgres(t.Context()))
		check(t, exec("DROP TABLE kept"))
	})
}
