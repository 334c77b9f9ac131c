import { html, byId, update, short, whole, counted, duration, clock } from "./dom.js";
import { showDiagram, queues } from "./diagram.js";
import { drawPlot, longestSpan } from "./plot.js";
import { showSwaps, showTerminals, showSettings } from "./panels.js";

// Ages are measured with performance.now, which no change of the computer's clock moves.
const askEvery = 1000;
const liveFor = 2000;
const staleAfter = 3000;

const plots = {
  rate: { series: ["received", "answered", "rejected"], format: short, exact: whole, least: 10 },
  latency: { series: ["p50", "p99", "lag"], format: duration, exact: duration, least: 1e-4 },
  queues: { series: queues, format: short, exact: whole, least: 10 },
};

let samples = [], previous, heardAt = 0, heardClock, failure = "", origin = "Understudy";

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
  const sample = { time: performance.now(), swapped: previous && status.epoch !== previous.epoch };
  if (!primary) return sample;
  for (const queue of queues) sample[queue] = primary[queue];
  sample.lag = Math.max(0, ...(primary.traffic ?? []).map((t) => t.lag_seconds));
  const before = previous?.nodes.find((n) => n.name === primary.name);
  const seconds = primary.uptime_seconds - before?.uptime_seconds;
  if (!(seconds > 0) || primary.counters.requests < before.counters.requests) return sample;
  const rate = (counter) => (primary.counters[counter] - before.counters[counter]) / seconds;
  sample.received = rate("requests");
  sample.rejected = rate("rejected");
  // A rejection is confirmed too, and one that was in flight last time was counted then.
  sample.answered = Math.max(0, rate("confirmed") - sample.rejected - (sample.rejected > 0 ? before.sent / seconds : 0));
  if (primary.latency && before.latency) {
    const counts = primary.latency.counts.map((n, i) => n - before.latency.counts[i]);
    sample.p50 = quantile(primary.latency.bounds_seconds, counts, 0.5);
    sample.p99 = quantile(primary.latency.bounds_seconds, counts, 0.99);
  }
  return sample;
}

function showHealth(text, tone) {
  byId("health").className = `badge ${tone}`;
  update(byId("health"), text);
  document.title = `${text} · ${origin}`;
}

function showVerdict(status, primary) {
  const q = status.quorum;
  const facts = [primary ? `${primary.name} is primary` : "No primary", `epoch ${status.epoch}`];
  if (q) facts.push(`backlog ${whole(q.backlog)}, ${Math.round(100 * q.backlog_bytes / q.backlog_limit)}% full`);
  if (q?.dead_letters) facts.push(counted(q.dead_letters, "dead letter"));
  update(byId("summary"), facts.join(" · "));
  byId("verdict").className = status.health;
  byId("failover").className = status.failover.survived ? "ok" : "down";
  update(byId("failover"), status.failover.text);
  update(byId("problems"), ...status.problems.map((problem) => html("li", {}, problem)));
}

function show(status, member) {
  const primary = status.nodes.find((n) => n.name === status.primary);
  const sample = measure(status, primary);
  samples = [...samples.filter((s) => sample.time - s.time < longestSpan), sample];
  previous = status;

  origin = `cluster ${status.cluster}`;
  update(byId("origin"), member ? `${origin}, as ${member} sees it` : origin);
  showHealth(status.health, status.health);
  showVerdict(status, primary);
  showDiagram(status, sample);
  showSwaps(status.history);
  showTerminals(primary ?? status.nodes.find((n) => n.up));
  showSettings(status);
  for (const [id, { series, exact }] of Object.entries(plots)) {
    update(byId(`${id}-now`), ...series.map((name) => html("span", { class: name },
      html("b", {}, sample[name] === undefined ? "–" : exact(sample[name])), html("small", {}, ` ${name}`))));
  }
}

// tick has its own timer, so that a request that hangs cannot keep the page looking fresh.
function tick() {
  const age = performance.now() - heardAt, stale = failure !== "" || age > staleAfter;
  document.body.classList.toggle("stale", stale);
  byId("stale").hidden = !stale;
  update(byId("age"), !heardClock ? "" : stale || age > liveFor ? `${Math.round(age / 1000)} s old` : "live");
  if (stale) {
    showHealth("stale", "");
    update(byId("stale"), `${heardClock ? `Stale: this is the cluster as it was at ${heardClock}.` : "No data yet."} ${failure}`);
  }
  for (const [id, plot] of Object.entries(plots)) drawPlot(byId(id), samples, plot);
}

async function poll() {
  try {
    const response = await fetch("status", { signal: AbortSignal.timeout(staleAfter) }).catch(() => {
      throw new Error("The member that serves this page does not answer; another may.");
    });
    if (!response.ok) throw new Error(await response.text() || `The answer was ${response.status}.`);
    show(await response.json(), response.headers.get("Understudy-Member"));
    heardAt = performance.now();
    heardClock = clock(Date.now());
    failure = "";
  } catch (error) {
    failure = error.message;
  }
  tick();
  setTimeout(poll, askEvery);
}

setInterval(tick, askEvery / 2);
addEventListener("resize", tick);
poll();
