// Package wire is what servers, relays and clients say to each other about
// watches. The client imports it, so it uses only the standard library.
//
// Feeds, plans and assignments are not a public interface. Any change to them
// needs a new Version: a client of another gets plain values, and a relay of
// another is refused.
package wire

import "time"

// Version is in every route, and in the header that asks for plans.
const Version = "1"

// The routes. A relay serves only FeedPath.
const (
	prefix = "/v1/relay/" + Version
	// FeedPath takes a FeedRequest, and streams Updates.
	FeedPath = prefix + "/feed"
	// PollPath takes a Poll, and answers with Orders.
	PollPath = prefix + "/poll"
	// AccessPath succeeds if the token may read.
	AccessPath = prefix + "/access"
	// ViewPath, followed by a name, streams a view's events.
	ViewPath = prefix + "/views/"
)

const (
	// Beat is the longest that a feed, or a relay that polls, stays silent.
	Beat = 500 * time.Millisecond
	// Patience is how much silence is taken for a failure.
	Patience = 3 * Beat
	// WatchBeat is the longest that the stream of a watch or a view stays silent.
	WatchBeat = 3 * time.Second
	// WatchPatience is to WatchBeat as Patience is to Beat.
	WatchPatience = 2*WatchBeat + time.Second
)
