package job

import (
	"context"
	"errors"
	"io"
)

// A Command says what [Group.Spawn] starts.
type Command struct {
	Count   int    // the number of ranks
	Program string // found as a shell would
	Args    []string
	Env     []string // nil for this process's environment
	Dir     string   // empty for this process's

	// Stdout and Stderr get the ranks' output by whole lines; by default, this
	// process's do.
	Stdout, Stderr io.Writer
}

// Spawn starts a new job on rank 0's machine, and returns a group whose ranks address
// it. The new ranks call [Join] as any do, and find their side of that group in
// [Group.Parent]. If one of them fails, the others are ended.
//
// Spawn is a collective, with the rules of [Group.Accept]. Only rank 0's command is
// used. The new ranks never outlive rank 0: when it closes the group from Join, they
// get 5 s to end and are then killed. To wait longer, use [Group.Wait].
func (g *Group) Spawn(ctx context.Context, command Command) (*Group, error) {
	port := g.OpenPort()
	defer port.Close()
	var children *childJob
	joined, err := g.pairUp(ctx, kindSpawn, "", func(ctx context.Context) (_ *pairing, err error) {
		if children == nil {
			children, err = startChildJob(ctx, command, port)
			if err != nil {
				return nil, err
			}
		}
		return children.acceptClient(ctx, g, port)
	})
	switch {
	case children == nil:
	case err != nil:
		children.kill()
	default:
		joined.spawned = children
		g.process.trackChild(children)
	}
	return joined, err
}

// Wait waits until the ranks that [Group.Spawn] started for this group have exited,
// and reports the first that failed. Only rank 0 can call it, before or after Close.
// If ctx ends first, they run on.
func (g *Group) Wait(ctx context.Context) error {
	if g.spawned == nil {
		return g.opError("wait", noMember, errors.New("only rank 0 of a group from Spawn has ranks to wait for"))
	}
	select {
	case <-g.spawned.Done():
		g.process.untrackChild(g.spawned)
		return g.opError("wait", noMember, g.spawned.failure())
	case <-ctx.Done():
		return g.opError("wait", noMember, ctx.Err())
	}
}
