import { svg, label, update } from "./dom.js";

// A plot starts at the shortest span, and widens to the longest as samples gather.
const shortestSpan = 30_000;
export const longestSpan = 300_000;
// Samples further apart than this are not joined: nothing is known between them.
const longestStep = 4000;
const margin = { left: 52, right: 4, top: 16, bottom: 20 };

function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value * 0.999);
}

function path(samples, name, x, y) {
  let d = "", last = -Infinity;
  for (const sample of samples) {
    if (sample[name] === undefined) {
      last = -Infinity;
      continue;
    }
    const point = `${x(sample.time)} ${y(sample[name])}`;
    d += sample.time - last > longestStep ? `M${point}h0` : `L${point}`;
    last = sample.time;
  }
  return d;
}

// Each of series names both a field of the samples and its class.
export function drawPlot(element, samples, { series, format, least }) {
  const { width, height } = element.getBoundingClientRect();
  const now = performance.now(), bottom = height - margin.bottom, right = width - margin.right;
  const span = Math.min(Math.max(Math.ceil((now - (samples[0]?.time ?? now)) / shortestSpan), 1) * shortestSpan, longestSpan);
  const top = ceiling(Math.max(least, ...samples.flatMap((s) => series.map((name) => s[name] ?? 0))));
  const x = (time) => right - ((now - time) / span) * (right - margin.left);
  const y = (value) => bottom - (value / top) * (bottom - margin.top);
  const swaps = samples.filter((s) => s.swapped).map((s) => x(s.time));
  update(element,
    ...[0, top / 2, top].flatMap((value) => [
      svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(value), y2: y(value) }),
      label(margin.left - 6, y(value) + 4, "dim end", format(value)),
    ]),
    label(margin.left, height - 3, "dim", `${span / 1000} s ago`),
    label(right, height - 3, "dim end", "now"),
    ...swaps.map((at) => svg("line", { class: "swap", x1: at, x2: at, y1: margin.top, y2: bottom })),
    ...swaps.slice(-1).map((at) => label(at, margin.top - 4, "dim swap-name end", "swap")),
    ...series.map((name) => svg("path", { class: `series ${name}`, d: path(samples, name, x, y) })));
}
