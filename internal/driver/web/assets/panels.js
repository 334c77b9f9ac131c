import { html, byId, whole, counted, duration, clock } from "./dom.js";

export function showSwaps(history) {
  const items = history.toReversed().map((swap) => html("li", {},
    html("b", {}, `${swap.primary} became primary`), html("time", { class: "dim" }, clock(swap.time)),
    html("span", { class: "dim" }, swap.reason), html("span", { class: "dim" }, `epoch ${swap.epoch}`)));
  byId("swaps").replaceChildren(...(items.length ? items : [html("li", { class: "dim" }, "None that any member remembers.")]));
}

export function showTerminals(traffic) {
  const cell = (text, troubled) => html("td", { class: troubled ? "degraded" : "" }, text);
  const heads = ["name", "streams", "requests", "lost from it", "resent to it", "unconfirmed", "unread", "lag"];
  const rows = traffic.map((t) => html("tr", {},
    cell(t.name), cell(whole(t.streams)), cell(whole(t.requests)), cell(whole(t.gaps)), cell(whole(t.resent)),
    cell(whole(t.unconfirmed)), cell(whole(t.unread)), cell(duration(t.lag_seconds), t.lag_seconds >= 1)));
  byId("terminals").replaceChildren(...(rows.length
    ? [html("tr", {}, ...heads.map((head) => html("th", {}, head))), ...rows]
    : [html("tr", {}, html("td", { class: "dim" }, "None has sent a request lately."))]));
}

function describeRotation(r) {
  const holdUps = [["not heard", r.unheard], ["lack the new key", r.lacking_new], ["send with the old key", r.sending_old]];
  const [what, names] = holdUps.find(([, list]) => list.length) ?? [];
  return r.next ? `ready for “keys ${r.next}”` : `${what}: ${names.join(", ")}`;
}

export function showSettings(status) {
  const row = (term, text, tone = "") => [html("dt", {}, term), html("dd", { class: tone }, text)];
  const s = status.settings;
  const members = [...status.nodes, ...(status.arbiters ?? [])];
  const versions = new Set([...members, status.upstream, ...status.terminals].map((p) => p.version).filter(Boolean));
  byId("settings").replaceChildren(...[
    s.halted ? row("traffic", `halted${s.halt_reason ? `: ${s.halt_reason}` : ""}`, "down") : row("traffic", "not halted"),
    row("terminals", `${s.blocked} blocked, ${s.limited} limited`, s.blocked ? "degraded" : ""),
    row("application", counted(s.app, "setting")),
    ...(s.changes ?? []).slice(-3).toReversed().map((c) => row(clock(c.time), c.deleted ? `${c.key} deleted` : `${c.key} = ${c.value}`)),
    ...(status.rotations.length
      ? status.rotations.map((r) => row(`${r.key} key`, describeRotation(r), "degraded"))
      : [row("keys", "no rotation under way")]),
    ...status.nodes.filter((n) => n.hook_error).map((n) => row(`hook on ${n.name}`, n.hook_error, "down")),
    row("releases", [...versions].join(", ")),
  ].flat());
}
