// The cluster from left to right, as a request travels, with the arbiters below.
import { svg, label, short, counted, clip } from "./dom.js";

const width = 840;
const node = { x: 265, width: 310, height: 104, gap: 18 };
const side = { width: 160, height: 88 };
const arbiter = { width: 160, height: 52, gap: 14 };
export const queues = ["pending", "sent", "confirmed"];

function box(x, y, size, tone, ...contents) {
  return svg("g", { class: tone, transform: `translate(${x} ${y})` },
    svg("rect", { class: "box", width: size.width, height: size.height, rx: 9 }), ...contents);
}

function wire(x1, y1, x2, y2, classes) {
  const bend = (x1 + x2) / 2;
  return svg("path", { class: `wire ${classes}`, d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}` });
}

// Depths span orders of magnitude, so a bar is full at 100,000.
function gauge(queue, i, depth) {
  const x = 14 + 97 * i, length = 86;
  return svg("g", { class: queue },
    label(x, 67, "dim", queue), label(x, 84, "", short(depth)),
    svg("rect", { class: "track", x, y: 90, width: length, height: 4, rx: 2 }),
    svg("rect", { class: "bar", x, y: 90, width: length * Math.min(Math.log10(1 + depth) / 5, 1), height: 4, rx: 2 }));
}

function nodeBox(n, y) {
  const role = n.quorum && n.quorum.standing !== "voter" ? n.quorum.standing : n.role;
  const state = n.up ? role + (n.drained ? ", drained" : "") : "down";
  const details = n.up
    ? [label(14, 44, "dim", clip(`${n.address} · ${n.version}`, 46)), ...queues.map((q, i) => gauge(q, i, n[q]))]
    : [label(14, 44, "dim", "does not answer")];
  const g = box(node.x, y, node, n.up ? n.role : "down",
    label(14, 25, "name", `node ${n.name}`), label(node.width - 14, 25, "state end", state), ...details);
  g.dataset.node = n.name;
  return g;
}

function sideBox(x, middle, tone, name, state, detail) {
  const centre = side.width / 2;
  return box(x, middle - side.height / 2, side, tone,
    label(centre, 28, "name middle", name), label(centre, 49, "state middle", state), label(centre, 69, "dim middle", clip(detail, 24)));
}

function arbiterBoxes(status, top) {
  const step = arbiter.width + arbiter.gap;
  const left = (width - status.arbiters.length * step + arbiter.gap) / 2;
  return status.arbiters.flatMap((a, i) => {
    const followers = status.nodes.filter((n) => n.up && n.following === a.name).map((n) => n.name);
    const state = !a.up ? "down" : followers.length ? `followed by ${followers.join(", ")}` : "standing by";
    const x = left + i * step, centre = arbiter.width / 2;
    const parts = [box(x, top, arbiter, a.up ? "arbiter" : "down",
      label(centre, 22, "name middle", clip(`arbiter ${a.name}`, 17)), label(centre, 40, "state middle", clip(state, 20)))];
    if (a.up && followers.length) parts.push(wire(x + centre, top, width / 2, top - 24, "arbiter"));
    return parts;
  });
}

export function drawDiagram(element, status, rate) {
  const step = node.height + node.gap;
  const column = status.nodes.length * step - node.gap;
  const middle = 2 + column / 2, right = width - side.width - 2;
  const parts = status.nodes.flatMap((n, i) => {
    const y = 2 + i * step, centre = y + node.height / 2;
    const tone = !n.up ? "" : n.role === "primary" && rate > 0 ? "primary flowing" : n.role;
    return [
      wire(2 + side.width, middle, node.x, centre, tone),
      wire(node.x + node.width, centre, right, middle, n.up && !n.upstream ? "down" : tone),
      nodeBox(n, y),
    ];
  });
  const terminals = status.terminals.reduce((sum, fleet) => sum + fleet.count, 0);
  const streams = Math.max(...status.nodes.map((n) => n.streams));
  const { up, address } = status.upstream;
  parts.push(
    sideBox(2, middle, "", "terminals", `${terminals} running`, counted(streams, "stream")),
    sideBox(right, middle, up ? "ok" : "down", "upstream", up ? "answers" : "no answer", address));
  let height = column + 4;
  if (status.arbiters?.length) {
    parts.push(...arbiterBoxes(status, column + 26));
    height += 24 + arbiter.height;
  }
  element.setAttribute("viewBox", `0 0 ${width} ${height}`);
  element.replaceChildren(...parts);
}
