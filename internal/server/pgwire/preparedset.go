package pgwire

const maxPrepared = 10_000

// preparedSet has a session's statements. Its zero value is empty.
type preparedSet struct {
	byName map[string]*prepared
	size   int
}

// addStatement needs a name that is not in use.
func (s *session) addStatement(name string, p *prepared) error {
	set := &s.statements
	if name != "" && len(set.byName) >= maxPrepared {
		return errorf(limitExceeded, "a session has at most %d prepared statements; close some", maxPrepared)
	}
	if err := s.makeRoom(name, p.size); err != nil {
		return err
	}
	if set.byName == nil {
		set.byName = map[string]*prepared{}
	}
	set.byName[name] = p
	set.size += p.size
	return nil
}

func (set *preparedSet) remove(name string) {
	if p := set.byName[name]; p != nil {
		set.size -= p.size
		delete(set.byName, name)
	}
}
