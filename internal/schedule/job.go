package schedule

import "github.com/weft-fabric/weft/fabric/provider"

// A Job is work that runs without the lock.
type Job struct {
	Work provider.Job
	Task *Task
	Hold Hold // on the memory that it uses, or nil

	// Waits says that it is likely to wait, so no caller of the program's may run it.
	Waits bool
}

// A Hold keeps an operation from ending while a Job uses its buffer.
type Hold interface{ Release() }

// Offload queues a job for the engine to run.
func (t *Task) Offload(j Job) {
	j.Task = t
	t.Loop.Jobs.Push(j)
	t.Loop.Unfinished++
}

// Finish completes a job from Jobs that has run.
func (l *Loop) Finish(j Job) {
	j.Work.Done()
	if j.Hold != nil {
		j.Hold.Release()
	}
	l.Unfinished--
}
