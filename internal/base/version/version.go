// Package version says which build is running.
package version

import "runtime/debug"

// release is set by packaging/release.sh.
var release string

// String returns that, or else what the Go toolchain recorded: a tag, or the commit.
func String() string {
	if release != "" {
		return release
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
