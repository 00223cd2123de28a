// Command tenantcache lets an operator look into a running cache and revoke
// what it holds, with the same promises as the library. See docs/command.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

// Exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
)

// options are the flags that all commands share.
type options struct {
	url, prefix       string
	caCert, cert, key string
	lease, timeout    time.Duration
	replicas          int
}

// An app is one run of the command.
type app struct {
	options
	output
	// started is true once the command line has been accepted.
	started bool
}

func main() {
	logging.Disable() // go-redis's own lines would repeat our errors, unfiltered
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	a := new(app)
	cmd, err := a.command().ExecuteContextC(ctx)
	if err = cmp.Or(err, a.writeErr); err == nil {
		return
	}
	// Parsing may have stopped short of the flag.
	a.json = a.json || !a.started && slices.Contains(os.Args, "--json")
	a.fail(err)
	if !a.started {
		a.note("See '%s --help'.", cmd.CommandPath())
		os.Exit(exitUsage)
	}
	os.Exit(exitFailed)
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "tenantcache",
		Short: "Look into a running tenantcache, and revoke what it holds",
		Long: `Look into a running tenantcache, and revoke what it holds.

The URL is redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS. A
Cluster is found from any of its servers. For Sentinel, give a sentinel's
address and add ?master_name=NAME. Put a URL with a password in
TENANTCACHE_REDIS, where other users of the machine cannot see it.`,
		SilenceErrors: true, SilenceUsage: true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.url, "redis", "", "`URL` of the application's Redis (default $TENANTCACHE_REDIS)")
	flags.StringVar(&a.prefix, "prefix", "", "the application's Config.Prefix (default $TENANTCACHE_PREFIX)")
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.DurationVar(&a.lease, "lease", 2*time.Second, "the application's Config.Lease")
	flags.IntVar(&a.replicas, "wait-for-replicas", 0, "the application's Config.WaitForReplicas")
	flags.DurationVar(&a.timeout, "timeout", 2*time.Second, "time limit of a round trip to Redis")
	flags.StringVar(&a.caCert, "cacert", "", "PEM `FILE` of the authorities to trust, in place of the system's")
	flags.StringVar(&a.cert, "cert", "", "PEM `FILE` of a client certificate")
	flags.StringVar(&a.key, "key", "", "PEM `FILE` of its private key (default: the certificate's file)")
	root.AddCommand(a.bumpCommand(), a.invalidateCommand(), a.inspectCommand(), a.nodesCommand(),
		a.watchCommand(), a.purgeCommand(), a.doctorCommand())
	return root
}

// start completes and checks the shared flags. Errors after it are failures,
// not mistakes of usage.
func (a *app) start(cmd *cobra.Command) (*endpoint, error) {
	// Not as the flags' defaults, which --help would print.
	if !cmd.Flags().Changed("redis") {
		a.url = os.Getenv("TENANTCACHE_REDIS")
	}
	if !cmd.Flags().Changed("prefix") {
		a.prefix = os.Getenv("TENANTCACHE_PREFIX")
	}
	switch a.url = strings.TrimSpace(a.url); {
	case a.url == "":
		return nil, errors.New("no Redis: give --redis URL, or set TENANTCACHE_REDIS")
	case a.lease < 50*time.Millisecond || a.lease > 24*time.Hour:
		return nil, fmt.Errorf("--lease is %v; it must be from 50ms to 24h", a.lease)
	case a.timeout < time.Millisecond || a.timeout > time.Hour:
		return nil, fmt.Errorf("--timeout is %v; it must be from 1ms to 1h", a.timeout)
	case a.replicas < 0:
		return nil, errors.New("--wait-for-replicas is negative")
	}
	e, err := a.endpoint()
	a.started = err == nil
	return e, err
}

// connected calls run with a session, which it closes afterwards.
func (a *app) connected(cmd *cobra.Command, run func(context.Context, *session) error) error {
	e, err := a.start(cmd)
	if err != nil {
		return err
	}
	s, err := a.connect(cmd.Context(), e)
	if err != nil {
		return err
	}
	defer s.close()
	return run(cmd.Context(), s)
}
