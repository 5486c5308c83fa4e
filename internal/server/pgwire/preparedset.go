package pgwire

const (
	maxPrepared      = 10_000
	maxPreparedBytes = 64 << 20
)

// preparedSet has a session's statements. Its zero value is empty.
type preparedSet struct {
	byName map[string]*prepared
	size   int
}

// add needs a name that is not in use.
func (set *preparedSet) add(name string, p *prepared) error {
	// a full session can still run unnamed ones
	if name != "" && (len(set.byName) >= maxPrepared || set.size+p.size > maxPreparedBytes) {
		return errorf(limitExceeded, "a session has at most %d prepared statements, of %d MiB in all; close some",
			maxPrepared, maxPreparedBytes>>20)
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
