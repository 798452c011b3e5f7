// Package networks runs jobs and endpoints on the networks that people have: VPNs, NATs, containers,
// overlays, proxies and firewalls. Each test first shows what plain TCP does there. They need the lab build tag.
package networks
