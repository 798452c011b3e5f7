package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/cli/progress"
	"github.com/weft-fabric/weft/internal/sys/childconn"
)

// A farProcess is serving one provider's suite.
type farProcess struct {
	conn io.ReadWriteCloser
	wait func() error // for it to finish
}

// exitGrace is how long the far side may take to finish, once the rules have.
const exitGrace = 5 * time.Second

func (c *conformCommand) startChild(ctx context.Context, name string) (farProcess, error) {
	cmd := childOf(ctx, "conform", "--"+flagChild+"="+name)
	if c.provider != "" {
		cmd.Args = append(cmd.Args, "--provider="+c.provider)
	}
	cmd.Stderr = os.Stderr
	child, err := childconn.Start(cmd)
	if err != nil {
		return farProcess{}, fmt.Errorf("start the far process: %w", err)
	}
	return farProcess{child.Conn, func() error { return child.Wait(exitGrace) }}, nil
}

func serveConformance(providers []provider.Provider, name string, conn io.ReadWriteCloser) error {
	at := slices.IndexFunc(providers, func(p provider.Provider) bool { return p.Name() == name })
	if at < 0 {
		return fmt.Errorf("the other side asks for %q, which is not selected here", name)
	}
	return fabrictest.Serve(providers[at], conn)
}

// checkAll runs the suite on each provider that can be checked.
func (c *conformCommand) checkAll(providers []provider.Provider, caps capabilities, out io.Writer, start func(name string) (farProcess, error)) (conformReport, error) {
	meter := progress.New(os.Stderr)
	defer meter.Close()
	out = meter.Above(out)
	report := conformReport{Seed: c.seed}
	for _, p := range providers {
		entry := providerResult{Name: p.Name(), Unchecked: caps.unusable(p.Name())}
		if entry.Unchecked == "" {
			far, err := start(p.Name())
			if err != nil {
				return report, err
			}
			entry = c.checkOne(p, far.conn, meter)
			if err := far.wait(); err != nil && entry.Broken == 0 {
				return report, fmt.Errorf("the far process of %s: %w", p.Name(), err)
			}
		}
		report.Providers = append(report.Providers, entry)
		if err := c.show(out, entry); err != nil {
			return report, err
		}
	}
	return report, nil
}

func (c *conformCommand) checkOne(p provider.Provider, conn io.ReadWriteCloser, meter *progress.Meter) providerResult {
	options := []fabrictest.Option{fabrictest.Between(conn), fabrictest.Seed(c.seed), fabrictest.Deadline(c.deadline)}
	if len(c.only) > 0 {
		options = append(options, fabrictest.Only(c.only...))
	}
	if c.slow {
		options = append(options, fabrictest.SlowMedium())
	}
	entry, rules := providerResult{Name: p.Name()}, fabrictest.Rules(options...)
	meter.Set(0, len(rules), p.Name()+": "+rules[0])
	start := time.Now()
	for result := range fabrictest.Check(p, options...) {
		entry.add(result, time.Since(start))
		if done := len(entry.Rules); done < len(rules) {
			meter.Set(done, len(rules), p.Name()+": "+rules[done])
		}
		start = time.Now()
	}
	return entry
}

func (c *conformCommand) show(out io.Writer, entry providerResult) (err error) {
	if !c.json {
		_, err = io.WriteString(out, entry.String())
	}
	return err
}
