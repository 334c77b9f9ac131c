// The cluster as a request travels: from left to right, or on a narrow screen from the top down.
import { html, byId, update, short, whole, counted } from "./dom.js";

export const queues = ["pending", "sent", "confirmed"];

const line = (text, classes = "dim") => html("div", { class: classes }, text);

const box = (attributes, name, state, ...details) =>
  html("div", { ...attributes, class: `box ${attributes.class}` },
    html("div", { class: "title" }, html("b", {}, name), html("span", { class: "state" }, state)), ...details);

// Depths span orders of magnitude, so a bar is full at 100,000.
const gauge = (name, depth, tone = name) => html("div", { class: tone },
  html("small", {}, `${name} `), short(depth), html("progress", { max: 5, value: Math.log10(1 + depth) }));

// A quorum's follower has no queues, only its copy of the backlog.
const gauges = (n) => (n.quorum && n.role !== "primary" ? [gauge("backlog", n.quorum.backlog, "pending")] : queues.map((q) => gauge(q, n[q])));

function replicaLine({ restoring, differs_from: differs, agreed_through: agreed, snapshot_bytes: bytes, snapshot_error: failure }) {
  const state = restoring ? "restoring" : differs ? `differs from ${differs.join(", ")}` : `agreed to entry ${whole(agreed)}`;
  const snapshot = failure ? "snapshot failed" : bytes ? `snapshot of ${short(bytes)} bytes` : "no snapshot yet";
  return line(`${state} · ${snapshot}`, restoring || differs || failure ? "degraded" : "dim");
}

function nodeBox(n) {
  const name = `node ${n.name}`;
  if (!n.up) return box({ class: "down", "data-node": n.name }, name, "does not answer");
  const role = n.quorum && n.quorum.standing !== "voter" ? n.quorum.standing : n.role;
  const unready = n.role === "backup" && !n.standby;
  const state = role + (n.drained ? ", drained" : unready ? ", not ready" : "");
  return box({ class: unready ? "degraded" : n.role, "data-node": n.name }, name, state,
    line(`${n.address} · ${n.version}`), ...(n.quorum?.replica ? [replicaLine(n.quorum.replica)] : []),
    html("div", { class: "gauges" }, ...gauges(n)));
}

// A wire moves only for the requests that take it.
function nodeRow(n, sample) {
  const tone = n.up ? n.role : "";
  const moving = (rate) => (n.role === "primary" && rate > 0 ? " flowing" : "");
  const inward = sample.rejected > 0 && !(sample.answered > 0) && n.role === "primary" ? "degraded" : tone;
  return [
    html("div", { class: `wire in ${inward}${moving(sample.received)}` }),
    nodeBox(n),
    html("div", { class: `wire out ${n.up && !n.upstream ? "down" : tone + moving(sample.answered)}` }),
  ];
}

// Only nodes hear the terminals and the upstream.
const unknownBox = (id, ...details) => box({ id, class: "unknown" }, id.replace("-box", ""), "unknown", line("no node answers"), ...details);

function terminalsBox(status) {
  const count = status.terminals.reduce((sum, fleet) => sum + fleet.count, 0);
  const streams = Math.max(...status.nodes.map((n) => n.streams));
  return box({ id: "terminals-box", class: "" }, "terminals", `${whole(count)} heard`, line(counted(streams, "stream")));
}

function upstreamBox(status) {
  const { up, address, service } = status.upstream;
  if (service) {
    const copies = status.nodes.filter((n) => n.quorum?.replica && !n.quorum.replica.restoring).length;
    return box({ id: "upstream-box", class: copies ? "ok" : "down" }, "service", `runs in ${counted(copies, "node")}`);
  }
  const session = status.nodes.find((n) => n.name === status.primary)?.fix;
  if (session) {
    return box({ id: "upstream-box", class: session.open ? "ok" : "down" }, "FIX venue", `session ${session.state}`, line(session.venue));
  }
  const state = up ? "answers" : status.nodes.some((n) => n.upstream_fault) ? "fails its check" : "no answer";
  return box({ id: "upstream-box", class: up ? "ok" : "down" }, "upstream", state, line(address));
}

function arbiterBox(a, status) {
  const followers = status.nodes.filter((n) => n.up && n.following === a.name).map((n) => n.name);
  const state = !a.up ? "does not answer" : followers.length ? `followed by ${followers.join(", ")}` : "not followed";
  return box({ class: a.up ? "arbiter" : "down" }, `arbiter ${a.name}`, state);
}

function describeWay(status) {
  const election = "If the primary fails, a majority elects another.";
  if (status.upstream.service) return `the primary puts them in the log. Every node runs them, on its own copy of the service. ${election}`;
  return "the primary passes them to the upstream, which runs them. " + (status.arbiters?.length
    ? "The backup overhears them. If the primary fails, the arbiter that it follows lets it take over."
    : `The backups copy the backlog of accepted requests. ${election}`);
}

export function showDiagram(status, sample) {
  const known = status.nodes.some((n) => n.up);
  update(byId("diagram"),
    known ? terminalsBox(status) : unknownBox("terminals-box"),
    html("div", { class: "nodes" }, ...status.nodes.flatMap((n) => nodeRow(n, sample))),
    known ? upstreamBox(status) : unknownBox("upstream-box", line(status.upstream.address)),
    html("div", { class: "arbiters" }, ...(status.arbiters ?? []).map((a) => arbiterBox(a, status))));
  update(byId("way"), describeWay(status));
}
