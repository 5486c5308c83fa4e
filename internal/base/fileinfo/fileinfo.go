// Package fileinfo hides how Linux, macOS and Windows differ in opening a file and in what they tell of it.
//
// Every fs.FileInfo given to this package must have come from package os.
package fileinfo

import "sync"

// ID identifies a file whatever its name. Once a file is gone, a new one may be given its ID.
type ID struct{ Device, Inode uint64 }

// owners maps user ids to names, since a lookup reads a file or asks a directory server.
var owners sync.Map

// ownerName returns the name that lookup gives the user id, or else the id itself.
func ownerName(id string, lookup func() (string, error)) string {
	if name, ok := owners.Load(id); ok {
		return name.(string)
	}
	name, err := lookup()
	if err != nil {
		name = id
	}
	owners.Store(id, name)
	return name
}
