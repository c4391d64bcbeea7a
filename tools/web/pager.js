// The view of the pager. Its history is gathered whichever view is shown.
import { drawChart } from "./charts.js";
import { $, duration, figure, html, percent, setChildren, size } from "./dom.js";
import { drawMap } from "./map.js";
import { get } from "./server.js";
import { onStatus } from "./status.js";

const HISTORY_S = 120;
const TIME_TICKS = [[0, "2 min ago"], [0.5, "1 min"], [1, "now"]];
const TIME_PARTS = [
  ["Computing experts", "experts_s"],
  ["Waiting for reads", "wait_s"],
  ["Attention and the rest of the trunk", "trunk_s"],
  ["Drafting and sampling", "choosing_s"],
];
const NO_EXPERTS = "This model has no experts.";
const NO_TOKEN = "This appears once an answer has begun.";

let history = []; // of /status
let picture; // the last /pager

const tokenSeconds = (token) => TIME_PARTS.reduce((sum, [, name]) => sum + token[name], 0);
const isDense = () => picture?.expert_bytes === 0;
const gigabytes = (value) => figure(Math.round(1000 * value) / 1000);
const isDecoding = (status) => status.requests.some(({ phase }) => phase === "decoding");

function drawFigures({ token, prefill_tok_s, tiers, context, queue }) {
  const figures = {
    Decoding: token && `${figure(1 / tokenSeconds(token))} tok/s`,
    Prefill: prefill_tok_s > 0 && `${figure(prefill_tok_s)} tok/s`,
    "Hit rate": token && !isDense() && percent(token.hit_rate),
    "Read per token": token && size(token.read_bytes),
    "Expert cache": size(tiers.ram.cache_bytes + tiers.vram.cache_bytes),
    "Context in use": context.tokens > 0 && percent(context.used_tokens / context.tokens),
    Requests: `${queue.running}${queue.waiting ? ` + ${queue.waiting} waiting` : ""}`,
  };
  const entry = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value || "–"));
  setChildren($("#figures"), Object.entries(figures).map(entry));
}

function drawHistory(now) {
  const over = (value) => history.map((status, i) => [1 - (now.uptime_s - status.uptime_s) / HISTORY_S, value(status, history[i - 1])]);
  // A short answer may begin and end between two looks.
  const whileDecoding = (value) =>
    over((status, before) => (status.token && (isDecoding(status) || status.decode_tok_s !== before?.decode_tok_s) ? value(status.token) : undefined));
  const common = { ticks: TIME_TICKS, absent: now.token ? "Nothing was decoded in the last two minutes." : NO_TOKEN };
  drawChart($("#speed-chart"), { ...common, label: "Tokens a second over time", series: [whileDecoding((token) => 1 / tokenSeconds(token))] });
  const hits = isDense() ? { series: [], absent: NO_EXPERTS } : { series: [whileDecoding((token) => token.hit_rate)] };
  drawChart($("#hit-chart"), { ...common, ...hits, label: "Hit rate over time", top: 1, spell: percent });

  const rates = now.drives.map((_, d) =>
    over((status, before) => (status.drives[d]?.read_bytes - before?.drives[d]?.read_bytes) / (status.uptime_s - before?.uptime_s) / 1e9),
  );
  drawChart($("#drive-chart"), { ticks: TIME_TICKS, absent: "No reads yet.", label: "Each drive's rate over time", series: rates, leastTop: 0.01 });
  const entry = ({ folder, bytes_per_s, dropped }, d) => {
    const busy = bytes_per_s ? `, ${gigabytes(bytes_per_s / 1e9)} while busy` : "";
    const state = dropped ? "dropped after a failed read" : `${gigabytes(rates[d].at(-1)[1] || 0)} GB/s${busy}`;
    return html("li", { class: `colour-${d % 4}` }, `${folder}: ${state}`);
  };
  setChildren($("#drives"), now.drives.map(entry));
}

function drawTime(token) {
  const parts = token ? TIME_PARTS.map(([name, field]) => [name, token[field], token[field] / tokenSeconds(token)]) : [];
  const slice = ([, , share], i) => {
    const element = html("span", { class: `colour-${i}` });
    element.style.flexGrow = share;
    return element;
  };
  $("#time-bar").replaceChildren(...parts.map(slice));
  const entries = parts.map(([name, seconds, share], i) => html("li", { class: `colour-${i}` }, `${name}: ${duration(seconds)}, ${Math.round(100 * share)}%`));
  setChildren($("#times"), token ? entries : [html("li", {}, NO_TOKEN)]);
}

function drawCurve({ predicted, cache_share, expert_bytes }, token) {
  const hasCurve = !isDense() && predicted.length > 0 && token;
  drawChart($("#curve"), {
    label: "Predicted tokens a second against cache size",
    absent: isDense() ? NO_EXPERTS : NO_TOKEN,
    series: hasCurve ? [predicted.map((point) => [point.cache_share, point.decode_tok_s])] : [],
    ticks: [0, 0.5, 1].map((share) => [share, share ? `${percent(share)}, ${size(share * expert_bytes)}` : "0"]),
    mark: hasCurve ? [cache_share, 1 / tokenSeconds(token), `now, at ${percent(cache_share)}`] : undefined,
  });
}

function draw() {
  const now = history.at(-1);
  if ($("#pager").hidden || !now) return;
  drawFigures(now);
  drawHistory(now);
  drawTime(now.token);
  if (!picture) return;
  drawMap(picture);
  drawCurve(picture, now.token);
}

export async function showPager() {
  if ($("#pager").hidden || !history.at(-1)?.model) return draw();
  picture = await get("pager").catch(() => picture);
  draw();
}

onStatus((status) => {
  $("#pager").classList.toggle("stale", !status);
  if (!status) return;
  const hasRestarted = status.uptime_s < history.at(-1)?.uptime_s;
  history = [...history.filter(({ uptime_s }) => !hasRestarted && uptime_s >= status.uptime_s - HISTORY_S), status];
  if (!document.hidden) showPager();
});
addEventListener("resize", draw);
addEventListener("themechange", draw);
