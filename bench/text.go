package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
)

// As in the LazyBase paper, documents have 14,000 words on average, out of 80,000.
// Here their frequencies follow Zipf's law.
const (
	vocabulary    = 80_000
	documentWords = 14_000
	termsInRun    = 500
)

// corpus is documents as CSV, and for each word a digest of the names of those that have it.
type corpus struct {
	csv       pieces
	documents int
	words     []string
	digests   []digest
}

// digest stands for a set of names.
type digest struct{ count, sum int64 }

func (d *digest) add(name []byte) { d.count, d.sum = d.count+1, d.sum+int64(crc32.ChecksumIEEE(name)) }

func makeCorpus(s setup) *corpus {
	random, c := rand.New(rand.NewPCG(s.seed, 0)), &corpus{digests: make([]digest, vocabulary)}
	for seen := map[string]bool{}; len(c.words) < vocabulary; {
		word := make([]byte, 2+random.IntN(7))
		for i := range word {
			word[i] = 'a' + byte(random.IntN(26))
		}
		if !seen[string(word)] {
			seen[string(word)], c.words = true, append(c.words, string(word))
		}
	}
	zipf, lastIn := rand.NewZipf(random, 1.01, 2, vocabulary-1), make([]int, vocabulary)
	for size := 0; size < s.scaled(1_000_000_000); {
		c.documents++
		name := fmt.Appendf(nil, "/corpus/%07d.txt", c.documents)
		c.csv.add(func(b []byte) []byte {
			start := len(b)
			b = append(append(b, name...), ',')
			for range 1 + random.IntN(2*documentWords) {
				word := zipf.Uint64()
				if b = append(append(b, c.words[word]...), ' '); lastIn[word] != c.documents {
					lastIn[word] = c.documents
					c.digests[word].add(name)
				}
			}
			size += len(b) - start
			return append(b, '\n')
		})
	}
	return c
}

// fetcher asks for the documents of random words, one after another.
func (c *corpus) fetcher(s setup, name string, fetch func(word string, found *digest) error) *contender {
	random := rand.New(rand.NewPCG(s.seed, 1))
	return repeating(name, termsInRun, func() error {
		var found digest
		word := random.IntN(vocabulary)
		err := fetch(c.words[word], &found)
		return errors.Join(err, expect(found, c.digests[word]))
	})
}

// benchText indexes documents with their words' positions, and fetches the names of those that have a word.
func benchText(ctx context.Context, s setup) (err error) {
	h, ours, err := startWithProtocol(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	c := makeCorpus(s)
	var loads, fetches []*contender
	if s.peers {
		var peer *embedded
		if peer, err = startLucene(ctx, s); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, peer.stop()) }()
		if loads, fetches, err = c.lucene(s, peer); err != nil {
			return err
		}
	}
	const create = "DROP TABLE IF EXISTS documents; CREATE TABLE documents (name TEXT PRIMARY KEY, " +
		"body TEXT) WITH (text = 'body')"
	loads = append(loads, loader(ctx, "Hitherto, until folded", ours, create, func() error {
		return c.csv.fold(ctx, h, "documents", "name,body")
	}, nil))
	fetches = append(fetches, c.fetcher(s, "Hitherto", func(word string, found *digest) error {
		return fetchNames(ctx, ours, word, found)
	}))
	if err := compare(fmt.Sprintf("Indexing %d documents", c.documents), max(1, s.runs/2), loads...); err != nil {
		return err
	}
	const title = "Fetching the documents of %d random words; the most is of the first run"
	return compare(fmt.Sprintf(title, termsInRun), 3*s.runs, fetches...)
}

func fetchNames(ctx context.Context, conn *pgx.Conn, word string, found *digest) error {
	rows, err := conn.Query(ctx, "SELECT name FROM documents WHERE matches(body, $1)", word)
	if err != nil {
		return err
	}
	for rows.Next() {
		found.add(rows.RawValues()[0])
	}
	return rows.Err()
}

// lucene returns its ways to index, of which the last leaves the index that is searched, and to fetch.
func (c *corpus) lucene(s setup, peer *embedded) (loads, fetches []*contender, err error) {
	path := filepath.Join(s.dir, "corpus")
	index := func(name, store string) *contender {
		return repeating(name, 1, func() error {
			_, err := peer.ask("index " + path + " " + store)
			return err
		})
	}
	fetch := func(name, way string) *contender {
		return c.fetcher(s, name, func(word string, found *digest) error {
			names, err := peer.ask(way + " " + word)
			for name := range strings.FieldsSeq(names) {
				found.add([]byte(name))
			}
			return err
		})
	}
	loads = []*contender{index("Lucene, storing the text too", "YES"), index("Lucene, not storing it", "NO")}
	return loads, []*contender{
		fetch("Lucene, stored fields", "stored"), fetch("Lucene, doc values", "values"),
	}, writeSynced(path, c.csv.reader())
}
