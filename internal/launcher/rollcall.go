package launcher

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// fenceWithRollCall waits for every rank, and at the deadline says who is missing.
//
// No launcher tells who is in its barrier, and what ranks put stays hidden until
// the barrier ends. Its name service works meanwhile, so a rank that has waited
// for a while signs in there. A prompt start costs nothing.
func fenceWithRollCall(ctx context.Context, s store) error {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return s.Fence(ctx)
	}
	roll := rollCall{s}
	signedIn := make(chan struct{})
	signIn := time.AfterFunc(time.Until(deadline)/8, func() {
		defer close(signedIn)
		_, _ = s.Publish(ctx, roll.entry(s.Rank()), "here") // absentees checks that it worked
	})
	err := s.Fence(ctx)
	signed := !signIn.Stop()
	if signed {
		<-signedIn
	}
	switch {
	case err == nil && signed:
		return s.Unpublish(ctx, roll.entry(s.Rank()))
	case err == nil || !timedOut(ctx):
		return err
	}
	asking, cancel := overtime(ctx, inquiry)
	defer cancel()
	if absent := roll.absentees(asking); absent != "" {
		return fmt.Errorf("%w: %s did not arrive", context.Cause(ctx), absent)
	}
	return fmt.Errorf("%w: not every rank arrived, and the launcher does not say which", context.Cause(ctx))
}

type rollCall struct{ store }

func (r rollCall) entry(rank int) string { return wordOf(fmt.Sprint("roll ", r.Job(), " ", rank)) }

// absentees lists the ranks that have not signed in, or nothing if it cannot tell.
// The first rank to ask calls the roll, and the others read its result.
func (r rollCall) absentees(ctx context.Context) string {
	caller, result := wordOf("roll caller "+r.Job()), wordOf("roll result "+r.Job())
	if first, _ := publishNew(ctx, r, caller, "here"); first {
		calling, cancel := context.WithTimeout(ctx, inquiry*3/4)
		defer cancel()
		absent := r.call(calling)
		_, _ = r.Publish(ctx, result, "="+strings.ReplaceAll(absent, " ", "_")) // or the others go without
		return absent
	}
	for {
		found, err := r.Lookup(ctx, result)
		if err != nil || found != "" {
			return strings.ReplaceAll(strings.TrimPrefix(found, "="), "_", " ")
		}
		time.Sleep(inquiry / 20)
	}
}

func (r rollCall) call(ctx context.Context) string {
	if own, _ := r.Lookup(ctx, r.entry(r.Rank())); own == "" {
		return "" // the launcher keeps no names
	}
	var absent []int
	for rank := range r.Size() {
		found, err := r.Lookup(ctx, r.entry(rank))
		switch {
		case err != nil && absent != nil:
			return "at least " + List(absent)
		case err != nil:
			return ""
		case found == "":
			absent = append(absent, rank)
		}
	}
	if absent == nil {
		return ""
	}
	return List(absent)
}
