module example.com/seqpacket

go 1.26.0

require (
	github.com/weft-fabric/weft v0.0.0
	golang.org/x/sys v0.51.0
)

require (
	github.com/Mellanox/rdmamap v1.2.0 // indirect
	github.com/flynn/noise v1.1.0 // indirect
	github.com/vishvananda/netlink v1.3.1 // indirect
	github.com/vishvananda/netns v0.0.5 // indirect
	golang.org/x/crypto v0.61.0 // indirect
)

// Outside Weft's repository, require a version and leave this out.
replace github.com/weft-fabric/weft => ../..
