import { html, byId, update, whole, counted, duration, clock } from "./dom.js";

export function showSwaps(history) {
  const items = history.toReversed().map((swap) => html("li", {},
    html("b", {}, `${swap.primary} became primary`), html("time", { class: "dim" }, clock(swap.time)),
    html("span", { class: "dim" }, swap.reason), html("span", { class: "dim" }, `epoch ${swap.epoch}`)));
  update(byId("swaps"), ...(items.length ? items : [html("li", { class: "dim" }, "None that any member remembers.")]));
}

const columns = {
  "name": (t) => t.name,
  "streams": (t) => whole(t.streams),
  "requests": (t) => whole(t.requests),
  "lost from it": (t) => whole(t.gaps),
  "resent to it": (t) => whole(t.resent),
  "unconfirmed": (t) => whole(t.unconfirmed),
  "unread": (t) => whole(t.unread),
  "lag": (t) => duration(t.lag_seconds),
};

// Each cell carries its heading, which a narrow screen shows in place of the first row.
function terminalRow(t) {
  return html("tr", {}, ...Object.entries(columns).map(([head, text]) =>
    html("td", { "data-head": head, class: head === "lag" && t.lag_seconds >= 1 ? "degraded" : "" }, text(t))));
}

export function showTerminals(node) {
  const heads = html("tr", { class: "heads" }, ...Object.keys(columns).map((head) => html("th", {}, head)));
  const none = html("tr", {}, html("td", { class: "dim" }, node ? "None has sent a request lately." : "Unknown: no node answers."));
  update(byId("terminals"), ...(node?.traffic?.length ? [heads, ...node.traffic.map(terminalRow)] : [none]));
}

function describeRotation(r) {
  const holdUps = [["not heard", r.unheard], ["lack the new key", r.lacking_new], ["send with the old key", r.sending_old]];
  const [what, names] = holdUps.find(([, list]) => list.length) ?? [];
  return r.next ? `ready for “keys ${r.next}”` : `${what}: ${names.join(", ")}`;
}

const describeDifference = (d) => `${d.key}: ${Object.entries(d.values).map(([name, value]) => `${name} has ${value}`).join(", ")}`;

export function showSettings(status) {
  const row = (term, text, tone = "") => [html("dt", {}, term), html("dd", { class: tone }, text)];
  const s = status.settings;
  const members = [...status.nodes, ...(status.arbiters ?? [])];
  const versions = new Set([...members, status.upstream, ...status.terminals].map((p) => p.version).filter(Boolean));
  update(byId("settings"), ...[
    s.halted ? row("traffic", `halted${s.halt_reason ? `: ${s.halt_reason}` : ""}`, "down") : row("traffic", "not halted"),
    row("terminals", `${s.blocked} blocked, ${s.limited} limited`, s.blocked ? "degraded" : ""),
    row("application", counted(s.app, "setting")),
    ...(s.changes ?? []).slice(-3).toReversed().map((c) => row(clock(c.time), c.deleted ? `${c.key} deleted` : `${c.key} = ${c.value}`)),
    ...(status.rotations.length
      ? status.rotations.map((r) => row(`${r.key} key`, describeRotation(r), "degraded"))
      : [row("keys", "no rotation under way")]),
    ...(status.differences ?? []).map((d) => row("files differ", describeDifference(d), d.harm ? "degraded" : "")),
    ...status.nodes.filter((n) => n.hook_error).map((n) => row(`hook on ${n.name}`, n.hook_error, "down")),
    row("releases", [...versions].join(", ")),
  ].flat());
}
