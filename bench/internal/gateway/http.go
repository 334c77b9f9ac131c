package gateway

import (
	"github.com/understudy-ha/understudy/bench/internal/load"
	"github.com/understudy-ha/understudy/bench/internal/rig"
	"github.com/understudy-ha/understudy/bench/internal/web"
	"github.com/understudy-ha/understudy/internal/test/lan"
)

// startHTTP runs the server and, once the cluster has settled, the proxy.
func (g *Gateway) startHTTP(t lan.T) {
	g.Upstream.Process = web.Echo.Start(t, g.Upstream.Host, g.UpstreamAddress().String())
	g.Settle()
	proxy := rig.TerminalHost(g.LAN, 0).StartCmd(g.Command("proxy", "--listen", web.Front))
	proxy.Await("listening", rig.Patience)
	g.Servers[rig.Proxy] = []*lan.Process{proxy}
	g.Terminal = func(p load.Plan) []string { return web.Callers.Command(t, p) }
}
