package cli

import (
	"os"
	"syscall"
	"testing"
)

func TestTailMissesNothingAcrossARestart(t *testing.T) {
	s := newWatchedServer(t)
	cmd := s.watch("prices", "--since", "0", "--where", "symbol <> 'b'")
	cmd.Args[1] = "tail"
	stdout, stderr := s.pipe(cmd)
	stdout.next(`2 upsert symbol=a price=100\n`)
	s.exec("INSERT INTO prices VALUES ('b', 1), ('c d', NULL)")
	stdout.next(`3 upsert symbol="c d"\n`)

	s.must(s.cmd.Process.Signal(syscall.SIGTERM))
	stderr.next(`Lost the server, and trying again: the server is shutting down\n`)
	s.kill()
	s.start()
	s.exec("DELETE FROM prices WHERE symbol = 'a'")
	stdout.next(`4 delete symbol=a\n`)
	stderr.next(`Connected again, with nothing missed.\n`)
	s.must(cmd.Process.Signal(os.Interrupt))
	stderr.next(`Stopped. To go on from here, add --since 4\n`)
	s.must(cmd.Wait())
}
