//go:build cgo && !noverbs

package rdma

// #cgo noescape weft_post_srd
// #cgo nocallback weft_post_srd
// #include "shim.h"
import "C"

import (
	"fmt"
	"sync"
)

// loadEFA follows load. The library is never unloaded.
var loadEFA = sync.OnceValue(func() error {
	var reason [512]C.char
	if !C.weft_load_efa(&reason[0], C.size_t(len(reason))) {
		return fmt.Errorf("cannot load libefa (%s): install rdma-core 32 or later (on Debian, ibverbs-providers), or run AWS's EFA installer", C.GoString(&reason[0]))
	}
	return nil
})

// LoadEFA resolves every symbol of both libraries, and needs no device.
func LoadEFA() error {
	if err := load(); err != nil {
		return err
	}
	return loadEFA()
}

func (d *device) EFA() (efa EFA, err error) {
	err = loadEFA()
	if err == nil {
		err = check("efadv_query_device", C.weft_query_efa(d.c, twin[C.struct_weft_efa](&efa)))
	}
	return efa, err
}

type srd struct {
	queue   *queue
	builder C.struct_weft_qp
}

func (q *queue) NewSRD(shape SRDShape) (SRD, error) {
	builder := new(C.struct_weft_qp)
	if err := check("efadv_create_qp_ex", C.weft_create_srd(q.device.c, q.c, twin[C.struct_weft_srd](&shape), builder)); err != nil {
		return nil, err
	}
	return &srd{q, *builder}, nil
}

func (s *srd) Number() uint32 { return uint32(s.builder.number) }
func (s *srd) Close() error   { return check("ibv_destroy_qp", C.weft_destroy_qp(s.queue.c.srd)) }

func (s *srd) Post(work []Work) error {
	return check("ibv_wr_complete", C.weft_post_srd(s.builder.qp, batch(work), C.int(len(work))))
}
