// Command clients sends known rows through other people's libraries, for the tests of the collectors' protocols.
// It is a module of its own, so that the server's list of modules has none of theirs.
//
//	clients NAME URL TOKEN
package main

import (
	"context"
	"log"
	"os"
	"time"
)

// A client sends so many batches of so many rows. Row n is from the machine m0, m1 or m2, n milliseconds after start.
const batches, batchRows = 3, 10

var start = time.Date(2006, 3, 15, 14, 20, 5, 0, time.UTC)

var clients = map[string]func(ctx context.Context, url, token string) error{
	"influx":       sendPoints,
	"otlp-logs":    sendLogs,
	"otlp-metrics": sendMetrics,
	"remote-write": sendSeries,
}

func main() {
	if len(os.Args) != 4 || clients[os.Args[1]] == nil {
		log.Fatal("usage: clients NAME URL TOKEN")
	}
	if err := clients[os.Args[1]](context.Background(), os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}
