package provider

// A Job is slow work, such as a large copy, that need not hold up the endpoint.
type Job interface {
	// Run does the work on some other goroutine, alongside any call on the Port or its
	// Conns and alongside other Jobs. It may wait for the processor or for memory, but
	// never for the peer or the network.
	Run()

	// Done follows Run, even after [Conn.Close], and before [Port.Close]. It is
	// serialised like any other call, and may do all that [Port.Poll] may. The engine polls or
	// arms again afterwards.
	Done()
}

// An Offloader is a Sink that runs Jobs without the engine's lock, on as many cores as
// there are. Its methods may be called from any serialised call. Each reports false if it
// has not taken the Job, and the Conn then does the work itself.
type Offloader interface {
	// Offload takes a Job that uses no lent body and no landing place.
	Offload(Job) bool

	// OffloadLent takes a Job that reads a body lent with this token. The loan lasts until
	// Done returns, so a [Lender.Reclaim] that comes meanwhile is carried out in Done.
	OffloadLent(job Job, token uint64) bool

	// OffloadLanding takes a Job that fills what [Sink.Landing] has just answered for this
	// head. The answer then holds until Done is called.
	OffloadLanding(job Job, head *Head) bool
}
