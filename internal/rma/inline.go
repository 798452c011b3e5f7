package rma

import (
	"bytes"

	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// An inlineAccess is a peer's read, write or atomic whose bytes fit in one frame.
type inlineAccess struct {
	id     uint64
	needs  Rights
	extent wire.Extent
	data   []byte // of a write, or a vector's operands and expected values
	notice optionalNotice
	atomic Atomic

	// These are for a Vector.
	element Element
	op      VectorOp
	fetches bool
}

// access makes one, now unless its pages are slow to come.
func (t *Target) access(a *inlineAccess, key Key) error {
	t.s.paths.SmallAccess()
	region := t.admit(a.id, key, a.needs, a.extent)
	if region == nil {
		return nil
	}
	t.s.countServed(a.needs)
	ordered := a.needs == RemoteAtomic
	switch behind := ordered && t.atomics.Len() > 0; {
	case !behind && (region.inHeap || t.isResident(region, a.extent)):
		t.apply(a, region)
	case t.paging == MaxRequests:
		return errBadRequest
	default:
		j := &pageIn{target: t, access: *a, region: region, key: key}
		if ordered {
			t.atomics.Push(j)
		}
		j.access.data = bytes.Clone(a.data)
		t.paging++
		region.users++
		t.s.task.Offload(schedule.Job{Work: j, Waits: true})
	}
	return nil
}

// isResident asks the kernel, unless it has just done so for the same bytes. That takes
// longer than an atomic on shm does.
func (t *Target) isResident(r *Region, x wire.Extent) bool {
	now := t.s.task.Now()
	if x.Length == 0 || x == r.resident && now-r.residentAt < schedule.Tick {
		return true
	}
	resident := memory.Resident(r.part(x))
	if resident {
		r.resident, r.residentAt = x, now
	}
	return resident
}

func (t *Target) apply(a *inlineAccess, region *Region) {
	part, result := region.part(a.extent), faulted
	var old uint64
	var loaded []byte
	switch {
	case a.element != 0:
		values := t.s.host.Scratch()[:len(part)]
		result = a.applyVector(part, values, region.rights)
		if a.fetches && result == granted {
			loaded = values
		}
	case a.needs == RemoteAtomic:
		old, result = a.atomic.Op.applyTo(part, a.atomic.Operand, a.atomic.Expected)
	case a.needs == RemoteWrite:
		if memory.Copy(part, a.data) {
			result = granted
		}
	default:
		if data := t.s.host.Scratch()[:len(part)]; memory.Copy(data, part) {
			result, loaded = granted, data
		}
	}
	t.answer(a.id, result, old, loaded)
	t.deliver(a.notice, result)
}

// pageIn is the job that an inlineAccess waits for.
type pageIn struct {
	target *Target
	access inlineAccess
	region *Region
	key    Key
	done   bool
}

// Run only reads, since others may be using the bytes. A fault is left for apply to find.
func (j *pageIn) Run() { memory.PageIn(j.region.part(j.access.extent), false) }

func (j *pageIn) Done() {
	j.done = true
	if j.access.needs != RemoteAtomic {
		j.apply()
		return
	}
	for atomics := &j.target.atomics; atomics.Len() > 0 && (*atomics.At(0)).done; {
		atomics.Pop().apply()
	}
}

func (j *pageIn) apply() {
	t, a := j.target, &j.access
	t.paging--
	if open, _ := t.s.domain.admit(j.key, a.needs); open != j.region {
		t.answer(a.id, wrongKey, 0, nil)
	} else if !t.closing {
		t.apply(a, j.region)
	}
	j.region.release()
}
