//go:build !unix

package disk

import "errors"

// Space implements FS.
func (OS) Space(string) (Space, error) { return Space{}, errors.ErrUnsupported }
