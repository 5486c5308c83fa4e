package engine

import "testing"

func TestAudienceGetsNoViewsOfOthers(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	for i, audience := range []string{"", "a", "b", "a", "", "a", "b"} {
		s, err := e.SessionFor(t.Context(), nil, audience)
		must(t, err)
		for _, other := range []string{"", "a", "b"} {
			if audience != "" && other != audience && s.Check("FROM view_"+other, 0) == nil {
				t.Errorf("session %d, for %q, has a view of %q", i, audience, other)
			}
		}
		must(t, s.Bind("view_"+audience, "SELECT 1"))
		s.Close()
	}
}
