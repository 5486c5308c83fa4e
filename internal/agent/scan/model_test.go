//go:build unix && cgo

package scan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// awkwardNames sort around the slash, sort otherwise once escaped, or look like each other's escapes.
var awkwardNames = []string{
	"a", "a.b", "a b", "a.b-", "a0", "A", "a\n\"\\", "%", "\xe9", "\xff", "\ufffd", "\ufffdE9", "é", "\U0001F600",
}

func TestTheTableFollowsRandomEdits(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s, random := newSite(t), rand.New(rand.NewPCG(seed, 0))
			s.Text = seed%2 == 1
			s.restart()
			var before map[string]string
			for range 30 {
				for range random.IntN(10) {
					s.edit(random)
				}
				restarted := random.IntN(4) == 0
				if restarted {
					s.must(os.Remove(s.Index))
					s.restart()
				}
				after := s.tree()
				s.wantOnlyChanges(before, after, restarted)
				s.wantTableEqualsTree()
				before = after
			}
		})
	}
}

// wantOnlyChanges makes a pass, which must send and hash the difference between two trees and no more.
func (s *site) wantOnlyChanges(before, after map[string]string, restarted bool) {
	var sent []string
	read := map[string]int{}
	for path := range before {
		if after[path] == "" {
			sent = append(sent, "-"+escape(path))
		}
	}
	for path, row := range after {
		content, err := os.ReadFile(s.at(path))
		s.must(err)
		if row != before[path] {
			sent, read[path] = append(sent, escape(path)), len(content)
		} else if restarted && s.Text && slices.Contains(content, 0) {
			read[path] = headBytes
		}
	}
	slices.SortFunc(sent, func(a, b string) int {
		return strings.Compare(strings.TrimPrefix(a, "-"), strings.TrimPrefix(b, "-"))
	})
	s.pass(sent...)
	s.want("unreadable", s.unreadable)
	if !maps.Equal(s.bytesRead, read) {
		s.Fatalf("bytes read:\n got %#v\nwant %#v", s.bytesRead, read)
	}
}

func (s *site) edit(random *rand.Rand) {
	content := fmt.Sprintf("%016x", random.Uint64())
	if random.IntN(4) == 0 {
		content += strings.Repeat("\x00", 2*headBytes)
	}
	files := slices.Sorted(maps.Keys(s.tree()))
	kind := random.IntN(10)
	if len(files) == 0 || kind < 4 {
		s.write(s.vacate(random), content)
		return
	}
	path := files[random.IntN(len(files))]
	top, _, _ := strings.Cut(path, "/")
	switch kind {
	case 4:
		s.write(path, content)
	case 5:
		s.writeKeepingTime(path, content)
	case 6:
		s.must(os.Remove(s.at(path)))
	case 7:
		s.must(os.RemoveAll(s.at(top)))
	case 8:
		s.must(os.Symlink(s.at(top), s.at(s.vacate(random))))
	case 9:
		aside := filepath.Join(s.TempDir(), "aside")
		s.must(os.Rename(s.at(top), aside))
		s.must(os.Rename(aside, s.at(s.vacate(random))))
	}
}

// vacate returns a random path at which there is now nothing, and above which there are only directories.
func (s *site) vacate(random *rand.Rand) (path string) {
	for depth := random.IntN(3); ; depth-- {
		path = filepath.Join(path, awkwardNames[random.IntN(len(awkwardNames))])
		info, err := os.Lstat(s.at(path))
		if err == nil && (depth == 0 || !info.IsDir()) {
			s.must(os.RemoveAll(s.at(path)))
		}
		if depth == 0 {
			return path
		}
		s.must(os.MkdirAll(s.at(path), 0o700))
	}
}

func (s *site) writeKeepingTime(path, content string) {
	info, err := os.Stat(s.at(path))
	s.must(err)
	s.write(path, content)
	s.must(os.Chtimes(s.at(path), info.ModTime(), info.ModTime()))
}
