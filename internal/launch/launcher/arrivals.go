package launcher

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// fenceNamingAbsent waits for every rank, and at the deadline says who is missing.
//
// No launcher tells who is in its barrier, and what ranks put stays hidden until the
// barrier ends. Its name service works meanwhile, so a rank that has waited for a while
// records its arrival there. A prompt start costs nothing.
func fenceNamingAbsent(ctx context.Context, s store) error {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return s.Fence(ctx)
	}
	log := arrivalLog{s}
	recorded := make(chan struct{})
	record := time.AfterFunc(time.Until(deadline)/8, func() {
		defer close(recorded)
		_, _ = s.Publish(ctx, log.entry(s.Rank()), "here") // absentRanks checks that it worked
	})
	err := s.Fence(ctx)
	started := !record.Stop()
	if started {
		<-recorded
	}
	switch {
	case err == nil && started:
		return s.Unpublish(ctx, log.entry(s.Rank()))
	case err == nil || !timedOut(ctx):
		return err
	}
	asking, cancel := extend(ctx, diagnosisTimeout)
	defer cancel()
	if absent := log.absentRanks(asking); absent != "" {
		return fmt.Errorf("%w: %s did not arrive", context.Cause(ctx), absent)
	}
	return fmt.Errorf("%w: not every rank arrived, and the launcher does not say which", context.Cause(ctx))
}

type arrivalLog struct{ store }

func (r arrivalLog) entry(rank int) string { return storeKey(fmt.Sprint("roll ", r.Job(), " ", rank)) }

// absentRanks lists the ranks that have not recorded their arrival, or nothing if it
// cannot tell. The first rank to ask looks up all of them, and the others read its result.
func (r arrivalLog) absentRanks(ctx context.Context) string {
	lister, result := storeKey("roll caller "+r.Job()), storeKey("roll result "+r.Job())
	if first, _ := publishNew(ctx, r, lister, "here"); first {
		listing, cancel := context.WithTimeout(ctx, diagnosisTimeout*3/4)
		defer cancel()
		absent := r.listAbsent(listing)
		_, _ = r.Publish(ctx, result, "="+strings.ReplaceAll(absent, " ", "_")) // or the others go without
		return absent
	}
	for {
		found, err := r.Lookup(ctx, result)
		if err != nil || found != "" {
			return strings.ReplaceAll(strings.TrimPrefix(found, "="), "_", " ")
		}
		time.Sleep(diagnosisTimeout / 20)
	}
}

func (r arrivalLog) listAbsent(ctx context.Context) string {
	if own, _ := r.Lookup(ctx, r.entry(r.Rank())); own == "" {
		return "" // the launcher keeps no names
	}
	var absent []int
	for rank := range r.Size() {
		found, err := r.Lookup(ctx, r.entry(rank))
		switch {
		case err != nil && absent != nil:
			return "at least " + FormatRanks(absent)
		case err != nil:
			return ""
		case found == "":
			absent = append(absent, rank)
		}
	}
	if absent == nil {
		return ""
	}
	return FormatRanks(absent)
}
