// Command hitherto-agent sends what a machine writes to a Hitherto server.
package main

import "github.com/hitherto-db/hitherto/internal/cli/agentcmd"

func main() { agentcmd.Main() }
