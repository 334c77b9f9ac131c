import { html, byId, short, whole, duration, clock } from "./dom.js";
import { drawDiagram, queues } from "./diagram.js";
import { drawPlot, longestSpan } from "./plot.js";
import { showSwaps, showTerminals, showSettings } from "./panels.js";

const askEvery = 1000;
const staleAfter = 3000;

const plots = {
  rate: { series: ["rate"], format: short, exact: whole, least: 10 },
  latency: { series: ["p50", "p99"], format: duration, exact: duration, least: 1e-4 },
  queues: { series: queues, format: short, exact: whole, least: 10 },
};

const opened = Date.now();
let samples = [], previous, heardAt, failure = "";

// quantile assumes that the samples spread evenly over each bucket.
function quantile(bounds, counts, share) {
  let rank = share * counts.reduce((a, b) => a + b);
  for (const [i, count] of counts.entries()) {
    if (count > 0 && rank <= count) {
      const low = bounds[i - 1] ?? 0;
      return low + ((bounds[i] ?? low) - low) * (rank / count);
    }
    rank -= count;
  }
}

// A backup counts too, so the node that has just taken over has its own past to compare with.
function measure(status, primary) {
  const sample = { time: Date.now(), swapped: previous && status.epoch !== previous.epoch };
  if (!primary) return sample;
  for (const queue of queues) sample[queue] = primary[queue];
  const before = previous?.nodes.find((n) => n.name === primary.name);
  const seconds = primary.uptime_seconds - before?.uptime_seconds;
  if (!(seconds > 0) || primary.counters.requests < before.counters.requests) return sample;
  sample.rate = (primary.counters.requests - before.counters.requests) / seconds;
  if (primary.latency && before.latency) {
    const counts = primary.latency.counts.map((n, i) => n - before.latency.counts[i]);
    sample.p50 = quantile(primary.latency.bounds_seconds, counts, 0.5);
    sample.p99 = quantile(primary.latency.bounds_seconds, counts, 0.99);
  }
  return sample;
}

function showHealth(text, tone) {
  Object.assign(byId("health"), { textContent: text, className: `badge ${tone}` });
  document.title = `${text} · Understudy`;
}

function show(status) {
  const primary = status.nodes.find((n) => n.name === status.primary);
  const sample = measure(status, primary);
  samples = [...samples.filter((s) => sample.time - s.time < longestSpan), sample];
  previous = status;

  showHealth(status.health, status.health);
  byId("summary").textContent = `${primary ? `${primary.name} is primary` : "no primary"} · epoch ${status.epoch}`
    + (primary?.quorum ? ` · backlog ${whole(primary.quorum.backlog)}, ${Math.round(100 * primary.quorum.backlog_bytes / primary.quorum.backlog_limit)}% full` : "")
    + (primary?.quorum?.dead_letters ? ` · dead letters ${whole(primary.quorum.dead_letters)}` : "");
  const problems = Object.assign(byId("problems"), { hidden: !status.problems.length, className: status.health });
  problems.replaceChildren(...status.problems.map((problem) => html("li", {}, problem)));
  drawDiagram(byId("diagram"), status, sample.rate);
  showSwaps(status.history);
  showTerminals((primary ?? status.nodes.find((n) => n.up))?.traffic ?? []);
  showSettings(status);
  for (const [id, { series, exact }] of Object.entries(plots)) {
    byId(`${id}-now`).replaceChildren(...series.map((name) => html("span", { class: name === "rate" ? "ok" : name },
      html("b", {}, sample[name] === undefined ? "–" : exact(sample[name])), html("small", {}, series.length > 1 ? ` ${name}` : ""))));
  }
}

// tick has its own timer, so that a request that hangs cannot keep the page looking fresh.
function tick() {
  const age = Date.now() - (heardAt ?? opened), stale = age > staleAfter;
  document.body.classList.toggle("stale", stale);
  byId("stale").hidden = !stale;
  byId("age").textContent = stale ? `${Math.round(age / 1000)} s old` : heardAt ? "live" : "";
  if (stale) {
    showHealth("stale", "");
    const text = `${heardAt ? `Stale: this is the cluster as it was at ${clock(heardAt)}.` : "No data yet."} ${failure}`;
    if (byId("stale").textContent !== text) byId("stale").textContent = text;
  }
  for (const [id, plot] of Object.entries(plots)) drawPlot(byId(id), samples, plot);
}

async function ask() {
  const response = await fetch("status", { signal: AbortSignal.timeout(staleAfter) }).catch(() => {
    throw new Error("The member that serves this page does not answer; another may.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function poll() {
  try {
    show(await ask());
    heardAt = Date.now();
    failure = "";
  } catch (error) {
    failure = error.message;
  }
  tick();
  setTimeout(poll, askEvery);
}

setInterval(tick, askEvery);
addEventListener("resize", tick);
poll();
