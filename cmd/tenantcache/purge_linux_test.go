package main

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tenantcache/tenantcache/internal/fixture"
)

// terminalWith returns a terminal at which typed has been typed.
func terminalWith(t *testing.T, typed string) *os.File {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	t.Cleanup(func() { keyboard.Close() })
	fixture.Must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	fixture.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	t.Cleanup(func() { terminal.Close() })
	_, err = keyboard.WriteString(typed)
	fixture.Must(t, err)
	return terminal
}

func TestPurgeAsksAtATerminal(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	answer := func(typed string) result {
		cmd := d.command("purge", "acme")
		cmd.Stdin = terminalWith(t, typed)
		return d.finish(cmd).says("Tenant acme has 4 keys", "Type yes")
	}
	const endOfInput = "\x04"
	for _, typed := range []string{"\n", "no\n", endOfInput} {
		answer(typed).exits(exitFailed).says("nothing was removed")
	}
	if d.keysOf("acme") == 0 {
		t.Fatal("purged without a yes")
	}
	if answer(" Yes \n").exits(0); d.keysOf("acme") != 0 {
		t.Error("not purged after a yes")
	}
}
