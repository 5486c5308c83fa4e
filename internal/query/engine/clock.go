package engine

// StopClock gives now() one value in all statements, until StartClock or Close.
// The engine takes it from the start of the transaction.
func (s *Session) StopClock() error {
	if s.clockStopped {
		return nil
	}
	s.clockStopped = true
	return s.exec("BEGIN")
}

// StartClock undoes StopClock. It also mends a session on which a statement has failed since.
// It would undo Bind too, so no name may be bound between the two.
func (s *Session) StartClock() error {
	if !s.clockStopped {
		return nil
	}
	err := s.exec("ROLLBACK")
	s.clockStopped = err != nil
	return err
}
