// Command hitherto is the Hitherto server and its command-line client.
package main

import "github.com/hitherto-db/hitherto/internal/cli"

func main() { cli.Main() }
