package load

import "testing"

func TestStashTellsOfAWriteThatFailed(t *testing.T) {
	var s stash
	defer s.clear()
	first, ok := s.put(&batch{rows: []byte("first")})
	if !ok || !s.isWhole() {
		t.Fatal("there was no room")
	}
	b, err := s.get(first, nil)
	if err != nil || string(b.rows) != "first" {
		t.Errorf("got %q, %v", b.rows, err)
	}
	if err := s.file.Close(); err != nil {
		t.Fatal(err)
	}
	s.put(&batch{rows: []byte("second")})
	_, ok = s.put(&batch{rows: []byte("third")})
	if ok || s.isWhole() {
		t.Error("the loss of a batch went unnoticed")
	}
}
