package pgwire

// The prepared statements and portals of a session have so many bytes, and those of all by default.
const maxSessionBytes, defaultKeptBytes = 64 << 20, 1 << 30

// makeRoom refuses a statement or a portal for which there is none. A full session can still run unnamed ones.
func (s *session) makeRoom(name string, size int) error {
	if name == "" {
		return nil
	}
	switch own := s.statements.size + s.portalBytes + size; {
	case own > maxSessionBytes:
		return errorf(limitExceeded, "a session has at most %d MiB of prepared statements and portals; close some",
			maxSessionBytes>>20)
	// Drivers prepare every statement, so a session can always have a few.
	case s.tellKept(own) > s.server.KeptBytes && own > maxSessionBytes/1024:
		return errorf(noResources, "the sessions have %d MiB of prepared statements and portals, which is the limit",
			s.server.KeptBytes>>20)
	}
	return nil
}

// tellKept sets the session's part of the server's count, and returns that.
func (s *session) tellKept(own int) int64 {
	more := own - s.kept
	s.kept = own
	return s.server.kept.Add(int64(more))
}
