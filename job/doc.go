// Package job runs one program as many ranks, on a laptop or under a cluster's
// launcher, and connects separate jobs.
//
// [Join] returns the [Group] of all the job's ranks. They send to one another by
// number, and take part in collectives together:
//
//	world, err := job.Join(ctx, job.Config{})
//	defer world.Close() // delivers what was sent; no barrier is needed
//
//	err = world.Send(ctx, (world.Rank()+1)%world.Size(), 7, data)
//	status, err := world.Recv(ctx, job.AnySource, 7, buf)
//	err = job.Allreduce(ctx, world, job.Sum, values, values)
//
// [Group.Split] and [Group.Subgroup] make smaller groups. [Group.Accept],
// [Group.Connect] and [Group.Spawn] make one whose ranks address another job. No
// group sees another's messages.
//
// # Collectives
//
// Every member of a group calls the same collectives in the same order. Each has a
// posted form, such as [PostAllreduce], which advances while the program computes.
// A collective succeeds only if all members have called it with matching
// arguments; if not, they get [ErrMismatch]. Its buffers are the caller's again when
// it returns. After a failure, what they hold is undefined.
//
// # Failure
//
// If a member dies, closes the group or gives up on a collective, no other hangs:
// each gets a [BrokenError] that names it, in that collective or, if it had done its
// part, in the next. The group is then broken, and all its later collectives fail at
// once. Sends and receives still work between those that live, unless one calls
// [Group.Revoke]. They can carry on in the group that [Group.Shrink] gives them.
// Other groups are not affected.
package job
