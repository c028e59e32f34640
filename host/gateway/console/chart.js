// Stacked bars of the last ten minutes.

import { make } from "./dom.js";

/** @import { Interval } from "./api.js" */

/** @type {{ name: string, tone: string, count: (interval: Interval) => number }[]} */
const SERIES = [
  { name: "Served", tone: "good", count: (it) => it.requests - it.refused - it.errors },
  { name: "Refused", tone: "warn", count: (it) => it.refused },
  { name: "Errors", tone: "bad", count: (it) => it.errors },
];
const HEIGHT = 100;
/** One refusal among thousands of requests must still show. */
const THINNEST = 2;
const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {HTMLElement} figure
 * @param {Interval[]} intervals
 */
export function drawTraffic(figure, intervals) {
  const totals = SERIES.map(({ name, tone, count }) => {
    const total = intervals.reduce((sum, interval) => sum + count(interval), 0);
    return make("div", { className: tone }, make("dt", {}, name), make("dd", {}, compact.format(total)));
  });
  const peak = Math.max(0, ...intervals.map((interval) => interval.requests));
  const scale = peak ? `Peak: ${peak.toLocaleString()} in 10 seconds` : "No traffic";
  const picture = shape(
    "svg",
    { viewBox: `0 0 ${intervals.length} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" },
    ...intervals.map((interval, index) => bar(interval, index, peak)),
  );
  picture.ariaLabel = `Requests in the last ten minutes. ${scale}.`;
  const axis = make("p", {}, ...["10 minutes ago", scale, "Now"].map((text) => make("span", {}, text)));
  figure.replaceChildren(make("dl", {}, ...totals), make("div", { className: "chart" }, picture, axis));
}

/**
 * @param {Interval} interval
 * @param {number} index
 * @param {number} peak
 */
function bar(interval, index, peak) {
  const counts = SERIES.map(({ name, count }) => `${count(interval).toLocaleString()} ${name.toLowerCase()}`);
  const title = shape("title", {}, `${new Date(interval.start).toLocaleTimeString()}: ${counts.join(", ")}`);
  const column = { x: index + 0.12, width: 0.76 };
  let y = HEIGHT;
  const parts = SERIES.filter(({ count }) => count(interval) > 0).map(({ tone, count }) => {
    const height = Math.max(THINNEST, (count(interval) / peak) * (HEIGHT - 2 * THINNEST));
    y -= height;
    return shape("rect", { ...column, y, height, class: tone });
  });
  return shape("g", {}, title, shape("rect", { ...column, height: HEIGHT }), ...parts);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}
